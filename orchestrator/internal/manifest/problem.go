package manifest

import (
	"fmt"
	"strings"

	"sure/orchestrator/internal/logs"
)

// Problem is a fault of a manifest, or with Warning something in it that has no effect.
type Problem struct {
	File    string
	Line    int    // 0 if unknown.
	Field   string // Such as spec.template.spec.containers[0].image, or empty.
	Message string
	Warning bool
}

func (p Problem) Error() string {
	parts := []string{p.File}
	if p.Line > 0 {
		parts[0] = fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	if p.Field != "" {
		parts = append(parts, p.Field)
	}
	return logs.Printable(strings.Join(append(parts, p.Message), ": "))
}

// source finds the lines of one document's fields.
type source struct {
	file  string
	lines map[string]int
	// Where the object is in the document: empty, or such as items[2].
	prefix string
}

// Knative writes a map's key now as a.key and now as a[key], so lines are looked up with dots alone.
var dotted = strings.NewReplacer("[", ".", "]", "")

func (s source) problem(field, format string, args ...any) Problem {
	field = join(s.prefix, field)
	// A field that is missing is reported at the nearest one that is there.
	nearest := dotted.Replace(field)
	for s.lines[nearest] == 0 && nearest != "" {
		nearest = nearest[:max(0, strings.LastIndexByte(nearest, '.'))]
	}
	return Problem{File: s.file, Line: s.lines[nearest], Field: field, Message: fmt.Sprintf(format, args...)}
}

func join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

func key(path, name string) string { return path + "[" + name + "]" }

// report collects the problems of one object.
type report struct {
	source
	problems []Problem
	failed   bool
}

func (r *report) refuse(field, format string, args ...any) {
	r.problems = append(r.problems, r.problem(field, format, args...))
	r.failed = true
}

func (r *report) warn(field, format string, args ...any) {
	problem := r.problem(field, format, args...)
	problem.Warning = true
	r.problems = append(r.problems, problem)
}
