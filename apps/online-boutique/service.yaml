# The Online Boutique. `sure build apps/online-boutique` makes the images.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: frontend
  namespace: boutique
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-frontend
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: catalog
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-catalog
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: currency
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-currency
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: cart
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      annotations:
        # The carts are in this one instance's memory.
        autoscaling.knative.dev/min-scale: "1"
        autoscaling.knative.dev/max-scale: "1"
    spec:
      containers:
        - image: dev.local/boutique-cart
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: recommendation
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-recommendation
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: ad
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-ad
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: shipping
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-shipping
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: payment
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-payment
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: email
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-email
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: checkout
  namespace: boutique
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    spec:
      containers:
        - image: dev.local/boutique-checkout
