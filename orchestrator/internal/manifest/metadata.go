package manifest

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/serving/pkg/apis/autoscaling"
	"knative.dev/serving/pkg/apis/serving"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

const (
	serviceAnnotations  = "metadata.annotations"
	serviceLabels       = "metadata.labels"
	templateAnnotations = "spec.template.metadata.annotations"
	templateLabels      = "spec.template.metadata.labels"

	allowFromKey  = "sure/allow-from"
	visibilityKey = "networking.knative.dev/visibility"
	// With MaxServices, this keeps the routing table within one control message.
	maxAllowFromBytes = 2048
)

var plannedKeys = []string{"sure/allow-egress", "sure/rate-limit", "sure/retries"}

// readMetadata applies labels and annotations. Knative has validated the values of its own.
func (r *report) readMetadata(object *servingv1.Service, service *Service) {
	service.ClusterLocal = object.Labels[visibilityKey] == serving.VisibilityClusterLocal
	places := map[string]map[string]string{
		serviceAnnotations:  object.Annotations,
		serviceLabels:       object.Labels,
		templateAnnotations: object.Spec.Template.Annotations,
		templateLabels:      object.Spec.Template.Labels,
	}
	for _, place := range sortedKeys(places) {
		for _, name := range sortedKeys(places[place]) {
			group, _, _ := strings.Cut(strings.ToLower(name), "/")
			switch {
			case group == "sure" && strings.Contains(name, "/"):
				r.readOwnKey(place, name, places[place][name], service)
			case strings.HasSuffix(group, "knative.dev"):
				r.readKnativeKey(place, name, places[place], service)
			}
		}
	}
}

func (r *report) readOwnKey(place, name, value string, service *Service) {
	field := key(place, name)
	switch {
	case slices.Contains(plannedKeys, name):
		r.refuse(field, "not built yet, so it would not be enforced; remove it")
	case name != allowFromKey:
		r.refuse(field, "unknown key; the only sure/ key is %s", allowFromKey)
	case place != serviceAnnotations:
		r.refuse(field, "misplaced; it belongs in the Service's own %s", serviceAnnotations)
	case len(value) > maxAllowFromBytes:
		r.refuse(field, "longer than %d bytes; admit whole namespaces with *.NAMESPACE", maxAllowFromBytes)
	default:
		service.AllowFrom = nil
		for caller := range strings.SplitSeq(value, ",") {
			caller = strings.TrimSpace(caller)
			name, namespace, _ := strings.Cut(caller, ".")
			if (name == "*" || isLabel(name)) && isLabel(namespace) {
				service.AllowFrom = append(service.AllowFrom, caller)
			} else if caller != "" {
				r.refuse(field, "%q names no caller; write NAME.NAMESPACE or *.NAMESPACE, with commas between", caller)
			}
		}
	}
}

func isLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func (r *report) readKnativeKey(place, name string, siblings map[string]string, service *Service) {
	field, value, onTemplate := key(place, name), siblings[name], place == templateAnnotations
	switch {
	case strings.HasSuffix(name, "/visibility"):
		// A mistake here would publish a private service.
		if !service.ClusterLocal && value != "" {
			r.refuse(field, "the service would be public; to hide it, put `%s: %s` in the Service's own %s",
				visibilityKey, serving.VisibilityClusterLocal, serviceLabels)
		}
	case onTemplate && slices.Contains(autoscaling.MinScaleAnnotation, name):
		if preferred, _, _ := autoscaling.MinScaleAnnotation.Get(siblings); name != preferred {
			r.warn(field, "ignored: %s is set too", preferred)
			return
		}
		instances, _ := strconv.Atoi(value)
		if instances == 0 {
			r.warn(field, "ignored: a service keeps at least one instance for now")
		}
		service.Instances, service.scaleField = max(1, instances), field
	case onTemplate && slices.Contains(autoscaling.MaxScaleAnnotation, name):
		// Knative has checked that it is no less than min-scale, and there are never more instances than that.
	case onTemplate && slices.Contains(serving.ProgressDeadlineAnnotation, name):
		if deadline, _ := time.ParseDuration(value); deadline > 0 {
			service.StartTimeout = deadline
		}
	case name == serving.CreatorAnnotation, name == serving.UpdaterAnnotation, strings.HasPrefix(name, "client."):
		// Notes that tools leave.
	case onTemplate && strings.HasPrefix(name, autoscaling.GroupName):
		r.warn(field, "ignored: there is no autoscaling yet, and a service has min-scale instances")
	default:
		r.warn(field, "ignored: it has no effect in SURE")
	}
}
