package manifest

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"time"

	"knative.dev/pkg/apis"
	servingv1 "knative.dev/serving/pkg/apis/serving/v1"
)

const defaultStartTimeout = time.Minute

// Service is what a node needs to know of a Knative Service.
type Service struct {
	Namespace, Name, Revision string

	Image         string
	Command, Args []string
	// Env holds NAME=value.
	Env         []string
	MemoryBytes uint64

	Instances int
	// Timeout is the longest that a call may last, and StartTimeout that an instance may take to be ready.
	Timeout, StartTimeout time.Duration
	ClusterLocal          bool
	AllowFrom             []string

	source     source
	scaleField string
}

// ImageProblem places an error about the service's image in its manifest.
func (s Service) ImageProblem(err error) Problem {
	return s.source.problem(container+".image", "%v", err)
}

// readService returns nothing of use if the report has failed.
func (r *report) readService(value map[string]any, defaultNamespace string) Service {
	var object servingv1.Service
	if r.checkShape(value, reflect.TypeOf(object), ""); r.failed {
		return Service{}
	}
	if err := convert(value, &object); err != nil {
		r.refuse("", "%v", err)
		return Service{}
	}
	object.Namespace = cmp.Or(object.Namespace, defaultNamespace)
	if !isLabel(object.Namespace) {
		r.refuse("metadata.namespace", "%q is no name; use at most 63 lower-case letters, digits and -",
			object.Namespace)
	}
	if object.Name == "" {
		r.refuse("metadata.name", "missing; give the service a name")
	}
	if len(object.Spec.Template.Spec.Containers) > 1 {
		r.refuse(index(templateSpec+".containers", 1),
			"not supported: an instance runs one program; make this a Service too")
	}
	if r.checkSupport(value, ""); r.failed {
		return Service{}
	}
	if r.validate(&object); r.failed {
		return Service{}
	}

	spec := object.Spec.Template.Spec
	service := Service{
		Namespace:    object.Namespace,
		Name:         object.Name,
		Revision:     object.Name + "-00001",
		Instances:    1,
		Timeout:      time.Duration(*spec.TimeoutSeconds) * time.Second,
		StartTimeout: defaultStartTimeout,
		AllowFrom:    []string{"*." + object.Namespace},
		source:       r.source,
		scaleField:   "metadata.name",
	}
	r.readMetadata(&object, &service)
	r.readContainer(spec.Containers[0], &service)
	r.checkTraffic(object.Spec.Traffic, service.Revision)
	return service
}

// validate applies Knative's defaults and rules. Its warnings are left out: they concern a pod's security
// context and queue proxy, and an instance has neither.
func (r *report) validate(object *servingv1.Service) {
	ctx := apis.WithinCreate(context.Background())
	object.SetDefaults(ctx)
	for _, fault := range object.Validate(ctx).Filter(apis.ErrorLevel).WrappedErrors() {
		message := fault.Message
		if fault.Details != "" {
			message += " (" + strings.Join(strings.Fields(fault.Details), " ") + ")"
		}
		for _, path := range fault.Paths {
			r.refuse(path, "%s", message)
		}
	}
}

func (r *report) checkTraffic(targets []servingv1.TrafficTarget, revision string) {
	for i, target := range targets {
		field := index("spec.traffic", i)
		if target.Tag != "" {
			r.refuse(field+".tag", "not supported yet; remove it")
		}
		if target.RevisionName != "" && target.RevisionName != revision {
			r.refuse(field+".revisionName", "the only revision is %s; write `latestRevision: true`", revision)
		}
	}
}
