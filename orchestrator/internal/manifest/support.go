package manifest

import (
	"regexp"
	"strings"
)

type support int

const (
	honoured support = iota
	ignored          // With a warning: the function works without it.
	refused          // The function would not be what its author meant.
)

type rule struct {
	support support
	reason  string
}

const (
	templateSpec = "spec.template.spec"
	anyContainer = templateSpec + ".containers[]"
	container    = templateSpec + ".containers[0]"

	noProbes  = "an instance is ready when its function serves, and is replaced when it stops answering the node"
	noFiles   = "an instance has no file system; build the data into the function, or pass it in env"
	noSecrets = "there are no ConfigMaps or Secrets yet; give a plain `value` in env"
)

// rules covers a field and all below it. One that no rule covers is ignored with a warning, so that a field
// which Knative adds is never dropped silently.
var rules = map[string]rule{
	"apiVersion": {},
	"kind":       {},
	// What an API server fills in, so that exported objects load. Labels and annotations: see metadata.go.
	"metadata": {},
	"status":   {},

	"spec.traffic":                       {}, // See checkTraffic.
	"spec.template.metadata.labels":      {},
	"spec.template.metadata.annotations": {},
	"spec.template.metadata.name":        {ignored, "the revision is always NAME-00001"},

	templateSpec + ".timeoutSeconds":              {},
	templateSpec + ".containerConcurrency":        {ignored, "calls to an instance are not limited yet"},
	templateSpec + ".responseStartTimeoutSeconds": {ignored, "only timeoutSeconds limits a call"},
	templateSpec + ".idleTimeoutSeconds":          {ignored, "only timeoutSeconds limits a call"},
	templateSpec + ".volumes":                     {refused, noFiles},

	anyContainer + ".name":                    {},
	anyContainer + ".image":                   {},
	anyContainer + ".command":                 {},
	anyContainer + ".args":                    {},
	anyContainer + ".env[].name":              {},
	anyContainer + ".env[].value":             {},
	anyContainer + ".env[].valueFrom":         {refused, noSecrets},
	anyContainer + ".envFrom":                 {refused, noSecrets},
	anyContainer + ".volumeMounts":            {refused, noFiles},
	anyContainer + ".ports[].containerPort":   {},
	anyContainer + ".ports[].protocol":        {},
	anyContainer + ".ports[].name":            {ignored, "ingress speaks HTTP/1.1"},
	anyContainer + ".resources.limits.memory": {},
	anyContainer + ".resources.limits.cpu":    {ignored, "every instance has one virtual CPU"},
	anyContainer + ".resources.requests":      {ignored, "nothing is reserved; set resources.limits.memory"},
	anyContainer + ".imagePullPolicy":         {ignored, "images come from the local store"},
	anyContainer + ".readinessProbe":          {ignored, noProbes},
	anyContainer + ".livenessProbe":           {ignored, noProbes},
	anyContainer + ".startupProbe":            {ignored, noProbes},
}

var indexes = regexp.MustCompile(`\[\d+\]`)

// checkSupport applies the rules to what the user wrote, which defaults have not touched.
func (r *report) checkSupport(value any, path string) {
	pattern := indexes.ReplaceAllString(path, "[]")
	object, _ := value.(map[string]any)
	list, _ := value.([]any)
	hollow := (object != nil || list != nil) && len(object)+len(list) == 0
	if value == nil || value == "" || value == 0 || hollow {
		return
	}
	switch rule, found := rules[pattern]; {
	case found && rule.support == refused:
		r.refuse(path, "not supported: %s", rule.reason)
	case found && rule.support == ignored:
		r.warn(path, "ignored: %s", rule.reason)
	case found:
	case !hasRulesBelow(pattern):
		r.warn(path, "ignored: it has no effect in SURE")
	default:
		for _, name := range sortedKeys(object) {
			r.checkSupport(object[name], join(path, name))
		}
		for i, item := range list {
			r.checkSupport(item, index(path, i))
		}
	}
}

func hasRulesBelow(pattern string) bool {
	for covered := range rules {
		if pattern == "" || strings.HasPrefix(covered, pattern+".") || strings.HasPrefix(covered, pattern+"[") {
			return true
		}
	}
	return false
}
