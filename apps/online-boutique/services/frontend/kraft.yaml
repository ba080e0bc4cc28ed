spec: v0.6
name: boutique-frontend
