package manifest

import (
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultPort = 8080
	// Of env, command and args together, after expansion.
	maxStringBytes = 128 << 10
)

var (
	defaultMemory = resource.MustParse("128Mi")
	leastMemory   = resource.MustParse("4Mi")
	mostMemory    = resource.MustParse("2Gi")
)

func (r *report) readContainer(c corev1.Container, service *Service) {
	service.Image = c.Image

	memory, limited := c.Resources.Limits[corev1.ResourceMemory]
	if !limited {
		memory = defaultMemory
	}
	if memory.Cmp(leastMemory) < 0 || memory.Cmp(mostMemory) > 0 {
		r.refuse(container+".resources.limits.memory", "%v is out of range; give between %v and %v, such as %v",
			&memory, &leastMemory, &mostMemory, &defaultMemory)
	}
	service.MemoryBytes = uint64(memory.Value())

	port := defaultPort
	if len(c.Ports) > 0 && c.Ports[0].ContainerPort != 0 {
		port = int(c.Ports[0].ContainerPort)
	}
	// Knative's contract with a container. Its validation keeps users from setting these.
	variables := append(c.Env,
		corev1.EnvVar{Name: "PORT", Value: strconv.Itoa(port)},
		corev1.EnvVar{Name: "K_SERVICE", Value: service.Name},
		corev1.EnvVar{Name: "K_CONFIGURATION", Value: service.Name},
		corev1.EnvVar{Name: "K_REVISION", Value: service.Revision},
	)
	e := expander{report: r, values: map[string]string{}, room: maxStringBytes}
	for i, variable := range variables {
		field := index(container+".env", i)
		if strings.ContainsAny(variable.Name, "=\x00") {
			r.refuse(field+".name", "a variable's name cannot hold = or NUL")
		}
		e.room -= len(variable.Name)
		e.values[variable.Name] = e.expand(field+".value", variable.Value)
	}
	for _, name := range sortedKeys(e.values) {
		service.Env = append(service.Env, name+"="+e.values[name])
	}
	for i, word := range c.Command {
		service.Command = append(service.Command, e.expand(index(container+".command", i), word))
	}
	for i, word := range c.Args {
		service.Args = append(service.Args, e.expand(index(container+".args", i), word))
	}
	if e.room < 0 {
		r.refuse(container, "env, command and args come to more than %d KiB; build large data into the function",
			maxStringBytes>>10)
	}
}

// expander replaces $(NAME) as Kubernetes does: $$ is a plain $, and an unknown name stays as it is.
type expander struct {
	*report
	values map[string]string
	room   int
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func (e *expander) expand(field, text string) string {
	if strings.ContainsRune(text, 0) {
		e.refuse(field, "it cannot hold NUL")
	}
	// A string also costs its terminator and a pointer.
	e.room -= len(text) + 9
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		// Each variable can double the last, so stop as soon as there is no room.
		if value, known := e.values[match[2:len(match)-1]]; known && e.room >= 0 {
			e.room -= len(value)
			return value
		}
		return match
	})
}
