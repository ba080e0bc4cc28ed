// Package manifest reads Knative Services from YAML or JSON, and names the file, line and field of each fault.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"sure/orchestrator/internal/wire"
)

const (
	maxFileBytes  = 4 << 20
	MaxServices   = 1000
	MaxNamespaces = 64
	// MaxInstances is for one namespace, whose keeper and gateway take a slot each.
	MaxInstances = wire.PoolSlots - 2

	servingVersion = "serving.knative.dev/v1"
)

// Set is the services of some manifests. They are fit to run unless a problem is more than a warning.
type Set struct {
	// Namespace is for services that name none.
	Namespace string
	Services  []Service
	Problems  []Problem
}

// AddFile reads a manifest, or standard input for "-".
func (s *Set) AddFile(path string) {
	text, err := readFile(path)
	if err != nil {
		s.Problems = append(s.Problems, Problem{File: path, Message: err.Error()})
		return
	}
	s.Add(path, text)
}

func readFile(path string) (text []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err == nil {
			defer file.Close()
		}
	}
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; -f takes a YAML or JSON file of Knative Services", errors.Unwrap(err))
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("larger than %d MiB; split it, and give -f several times", maxFileBytes>>20)
	}
	return text, nil
}

// Add reads a manifest's text.
func (s *Set) Add(file string, text []byte) {
	problemsBefore, servicesBefore := len(s.Problems), len(s.Services)
	documents, problems := parse(file, text)
	for _, document := range documents {
		s.addObject(document.source, document.value)
	}
	slices.SortStableFunc(s.Problems[problemsBefore:], func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	s.Problems = append(s.Problems, problems...)
	if len(s.Problems) == problemsBefore && len(s.Services) == servicesBefore {
		s.Problems = append(s.Problems, Problem{File: file, Message: "it holds no Service; add one"})
	}
}

func (s *Set) addObject(at source, value any) {
	r := report{source: at}
	object, isObject := value.(map[string]any)
	version, kind := object["apiVersion"], object["kind"]
	switch {
	case !isObject:
		r.refuse("", "expected a Knative Service, which starts with `apiVersion: %s`", servingVersion)
	case kind == "List" || kind == "ServiceList":
		items, isList := object["items"].([]any)
		if !isList {
			r.refuse("items", "expected a list of Services")
		}
		for i, item := range items {
			s.addObject(source{file: at.file, lines: at.lines, prefix: index(join(at.prefix, "items"), i)}, item)
		}
	case kind == "Namespace" && version == "v1":
		// A namespace exists as soon as a service names it.
	case kind == nil:
		r.refuse("kind", "missing; write `kind: Service`")
	case kind != "Service":
		r.refuse("kind", "%.40s is not supported; only Knative Services are", fmt.Sprint(kind))
	case version != servingVersion:
		r.refuse("apiVersion", "this is no Knative Service; write `apiVersion: %s`", servingVersion)
	default:
		if service := r.readService(object, s.Namespace); !r.failed {
			s.admit(&r, service)
		}
	}
	s.Problems = append(s.Problems, r.problems...)
}

// admit checks a service against the others.
func (s *Set) admit(r *report, service Service) {
	instances := map[string]int{service.Namespace: service.Instances}
	for _, other := range s.Services {
		instances[other.Namespace] += other.Instances
		if other.Namespace == service.Namespace && other.Name == service.Name {
			first := other.source.problem("metadata.name", "")
			r.refuse("metadata.name", "%s/%s is already defined at %s:%d; rename or remove one",
				service.Namespace, service.Name, first.File, first.Line)
		}
	}
	switch {
	case r.failed:
	case len(s.Services) == MaxServices:
		r.refuse("metadata.name", "a node serves at most %d services; run another node", MaxServices)
	case len(instances) > MaxNamespaces:
		r.refuse("metadata.namespace", "a node serves at most %d namespaces; run another node", MaxNamespaces)
	case instances[service.Namespace] > MaxInstances:
		r.refuse(service.scaleField, "the namespace %s would have %d instances, and its limit is %d; lower min-scale",
			service.Namespace, instances[service.Namespace], MaxInstances)
	default:
		s.Services = append(s.Services, service)
	}
}
