package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

// Tests put their lines in place of the comments, so that the line numbers stay as they are here.
const skeleton = `apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: cart
  #5 metadata
spec:
  #7 spec
  template:
    #9 template
    spec:
      #11 pod
      containers:
        - image: dev.local/cart
          #14 container
`

// with takes pairs of a comment's word and the text that replaces the comment.
func with(pairs ...string) string {
	lines := strings.Split(skeleton, "\n")
	for pair := range slices.Chunk(pairs, 2) {
		for i, line := range lines {
			if indent, comment, found := strings.Cut(line, "#"); found && strings.HasSuffix(comment, " "+pair[0]) {
				lines[i] = indent + pair[1]
			}
		}
	}
	return strings.Join(lines, "\n")
}

func annotated(text string) string { return with("template", "metadata: {annotations: {"+text+"}}") }

func read(text string) Set {
	set := Set{Namespace: "default"}
	set.Add("f.yaml", []byte(text))
	return set
}

func readOne(t *testing.T, text string) Service {
	t.Helper()
	set := read(text)
	if len(set.Problems) > 0 || len(set.Services) != 1 {
		t.Fatalf("%d services, problems %v", len(set.Services), set.Problems)
	}
	service := set.Services[0]
	service.source, service.scaleField = source{}, ""
	return service
}

func TestDefaults(t *testing.T) {
	wanted := Service{
		Namespace: "default", Name: "cart", Revision: "cart-00001", Image: "dev.local/cart",
		Env:         []string{"K_CONFIGURATION=cart", "K_REVISION=cart-00001", "K_SERVICE=cart", "PORT=8080"},
		MemoryBytes: 128 << 20, Instances: 1, Timeout: 300 * time.Second, StartTimeout: time.Minute,
		AllowFrom: []string{"*.default"},
	}
	if got := readOne(t, skeleton); !reflect.DeepEqual(got, wanted) {
		t.Fatalf("got %+v", got)
	}
}

func TestEveryHonouredField(t *testing.T) {
	got := readOne(t, with(
		"metadata", "namespace: shop\n  labels: {networking.knative.dev/visibility: cluster-local, team: x}\n"+
			"  annotations: {sure/allow-from: 'web.shop, *.admin,'}",
		"spec", "traffic: [{latestRevision: true, percent: 100}]",
		"template", "metadata: {annotations: {autoscaling.knative.dev/min-scale: '3', "+
			"autoscaling.knative.dev/max-scale: '3', serving.knative.dev/progress-deadline: 7s}}",
		"pod", "timeoutSeconds: 9\n      containerConcurrency: 0",
		"container", `command: [/cart]
          args: ["$(B)", "$$(B)", "$(NONE)", "$(PORT)"]
          ports: [{containerPort: 81}]
          resources: {limits: {memory: 1Gi}}
          env: [{name: A, value: old}, {name: A, value: 2024-01-02}, {name: B, value: "<$(A)>"}, {name: C}]`,
	))
	wanted := Service{
		Namespace: "shop", Name: "cart", Revision: "cart-00001", Image: "dev.local/cart",
		Command: []string{"/cart"}, Args: []string{"<2024-01-02>", "$(B)", "$(NONE)", "81"},
		Env: []string{"A=2024-01-02", "B=<2024-01-02>", "C=",
			"K_CONFIGURATION=cart", "K_REVISION=cart-00001", "K_SERVICE=cart", "PORT=81"},
		MemoryBytes: 1 << 30, Instances: 3, Timeout: 9 * time.Second, StartTimeout: 7 * time.Second,
		ClusterLocal: true, AllowFrom: []string{"web.shop", "*.admin"},
	}
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("got %+v", got)
	}
	if got := readOne(t, annotated("autoscaling.knative.dev/minScale: '2'")); got.Instances != 2 {
		t.Errorf("minScale gives %d instances", got.Instances)
	}
}

const asJSON = "{\n\t\"apiVersion\": \"serving.knative.dev/v1\", \"kind\": \"Service\",\n" +
	"\t\"metadata\": {\"name\": \"cart\", \"creationTimestamp\": null},\n" +
	"\t\"spec\": {\"template\": {\"spec\": {\"containers\": [{\"image\": \"dev.local/cart\", \"resources\": {}}]}}}\n}"

func TestFormsOfAFile(t *testing.T) {
	wanted := readOne(t, skeleton)
	for name, text := range map[string]string{
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(skeleton, "\n", "\r\n"),
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(skeleton, ""), "\x00") + "\x00",
		"empty documents": "---\n# nothing\n---\n" + skeleton + "---\n",
		"a Namespace":     "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n" + skeleton,
		"JSON":            "\ufeff" + asJSON,
		"a List":          `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
		"a merge key":     with("container", "<<: {name: main}"),
		"an export":       with("metadata", "uid: 1f\n  generation: 2") + "status: {observedGeneration: 2}\n",
	} {
		t.Run(name, func(t *testing.T) {
			if got := readOne(t, text); !reflect.DeepEqual(got, wanted) {
				t.Fatalf("got %+v", got)
			}
		})
	}
}

func expectProblem(t *testing.T, text, start, part string, warning bool) {
	t.Helper()
	problems := read(text).Problems
	if len(problems) != 1 || problems[0].Warning != warning ||
		!strings.HasPrefix(problems[0].Error(), start) || !strings.Contains(problems[0].Message, part) {
		t.Errorf("want %q with %q, got %q", start, part, problems)
	}
}

func TestFaultsNameTheirLineAndField(t *testing.T) {
	const c = "f.yaml:14: " + container
	const a = "f.yaml:9: " + templateAnnotations
	replace := func(old, new string) string { return strings.Replace(skeleton, old, new, 1) }
	doubling := "env: [{name: A, value: x}" + strings.Repeat(", {name: A, value: $(A)$(A)}", 64) + "]"
	for _, fault := range [][3]string{
		{"", "f.yaml: ", "no Service"},
		{"hello", "f.yaml:1: ", "expected a Knative Service"},
		{"a: b\n\tc: d", "f.yaml:2: ", "not valid YAML"},
		{strings.Repeat("[", 40) + strings.Repeat("]", 40), "f.yaml:1: ", "too deeply"},
		{with("metadata", "name: again"), "f.yaml:5: ", "already defined"},
		{with("metadata", "namespace: {{ns}}"), "f.yaml:5: ", "template"},
		{replace("kind: Service", "kind: Deployment"), "f.yaml:2: kind", "only Knative Services"},
		{replace("serving.knative.dev/v1", "v1"), "f.yaml:1: apiVersion", "serving.knative.dev/v1"},
		{replace("name: cart", "name: Cart_1"), "f.yaml:4: metadata.name", "DNS"},
		{replace("name: cart", "uid: a"), "f.yaml:3: metadata.name", "missing"},
		{replace("image: dev.local/cart", "name: a"), "f.yaml:13: " + container + ".image", "missing"},
		{replace("- image", "  image"), "f.yaml:12: " + templateSpec + ".containers", "expected a list"},
		{skeleton[:strings.Index(skeleton, "spec:")], "f.yaml:1: " + templateSpec + ".containers", "missing"},
		{skeleton + "---\n" + skeleton, "f.yaml:19: metadata.name", "f.yaml:4"},
		{skeleton + "        - image: b\n", "f.yaml:15: " + templateSpec + ".containers[1]", "one program"},
		{"kind: List\nitems:\n- kind: Pod", "f.yaml:3: items[0].kind", "Pod"},
		{with("metadata", "namespace: ../x"), "f.yaml:5: metadata.namespace", "lower-case"},
		{with("metadata", "annotations: {sure/alow-from: a.b}"), "f.yaml:5: metadata.annotations[sure/alow-from]", "unknown"},
		{with("metadata", "annotations: {sure/retries: '1'}"), "f.yaml:5: ", "not built yet"},
		{with("metadata", "annotations: {sure/allow-from: web}"), "f.yaml:5: ", "NAME.NAMESPACE"},
		{with("metadata", "labels: {sure/allow-from: a.b}"), "f.yaml:5: ", "misplaced"},
		{with("metadata", "labels: {networking.knative.dev/visibility: private}"), "f.yaml:5: ", "would be public"},
		{with("metadata", "annotations: {networking.knative.dev/visibility: cluster-local}"), "f.yaml:5: ", "would be public"},
		{with("metadata", "annotations: {autoscaling.knative.dev/min-scale: '1'}"), "f.yaml:5: ", "must be put under"},
		{with("spec", "traffic: [{latestRevision: true, percent: 100, tag: a}]"), "f.yaml:7: spec.traffic[0].tag", "not supported"},
		{with("spec", "traffic: [{revisionName: old, percent: 100}]"), "f.yaml:7: spec.traffic[0].revisionName", "cart-00001"},
		{annotated("sure/allow-from: a.b"), a + "[sure/allow-from]", "misplaced"},
		{annotated("autoscaling.knative.dev/min-scale: 2"), a, "put it in quotes"},
		{annotated("autoscaling.knative.dev/min-scale: many"), a, "many"},
		{annotated("autoscaling.knative.dev/min-scale: '255'"), a, "limit is 254"},
		{with("pod", "timeoutSeconds: 30s"), "f.yaml:11: " + templateSpec + ".timeoutSeconds", "whole number"},
		{with("pod", "timeoutSeconds: 601"), "f.yaml:11: " + templateSpec + ".timeoutSeconds", "600"},
		{with("pod", "volumes: [{name: a}]"), "f.yaml:11: ", "no file system"},
		{with("container", "Args: [a]"), c + ".Args", "did you mean args?"},
		{with("container", "resouces: {}"), c + ".resouces", "did you mean resources?"},
		{with("container", "env: [{name: A, value: true}]"), c + ".env[0].value", "put it in quotes"},
		{with("container", "env: [{name: PORT, value: '1'}]"), c + ".env[0].name", "reserved"},
		{with("container", "env: [{name: A=B}]"), c + ".env[0].name", "="},
		{with("container", "env: [{name: A, valueFrom: {secretKeyRef: {key: a}}}]"), c + ".env[0].valueFrom", "Secrets"},
		{with("container", `args: ["a\0"]`), c + ".args[0]", "NUL"},
		{with("container", doubling), "f.yaml:13: ", "128 KiB"},
		{with("container", "resources: {limits: {memory: 128MB}}"), c + ".resources.limits[memory]", "128Mi"},
		{with("container", "resources: {limits: {memory: 128m}}"), c + ".resources.limits.memory", "out of range"},
		{with("container", "resources: {limits: {memory: 1Ti}}"), c + ".resources.limits.memory", "out of range"},
	} {
		expectProblem(t, fault[0], fault[1], fault[2], false)
	}
}

func TestWhatHasNoEffectIsWarnedAbout(t *testing.T) {
	for text, start := range map[string]string{
		with("pod", "containerConcurrency: 1"):                 "f.yaml:11: " + templateSpec + ".containerConcurrency",
		with("pod", "serviceAccountName: a"):                   "f.yaml:11: " + templateSpec + ".serviceAccountName",
		with("container", "resources: {limits: {cpu: 1}}"):     "f.yaml:14: " + container + ".resources.limits.cpu",
		with("container", "readinessProbe: {tcpSocket: {}}"):   "f.yaml:14: " + container + ".readinessProbe",
		annotated("autoscaling.knative.dev/target: '10'"):      "f.yaml:9: ",
		annotated("autoscaling.knative.dev/min-scale: '0'"):    "f.yaml:9: ",
		with("metadata", "labels: {serving.knative.dev/a: b}"): "f.yaml:5: ",
	} {
		expectProblem(t, text, start, "ignored", true)
		if services := read(text).Services; len(services) != 1 || services[0].Instances != 1 {
			t.Errorf("%s: got %+v", start, services)
		}
	}
}

func TestANodesLimits(t *testing.T) {
	many := func(services, namespaces int) string {
		var text strings.Builder
		for i := range services {
			document := with("metadata", fmt.Sprint("namespace: n", i%namespaces))
			fmt.Fprintf(&text, "%s---\n", strings.Replace(document, "cart", fmt.Sprint("s", i), 1))
		}
		return text.String()
	}
	expectProblem(t, many(MaxServices+1, 10), "f.yaml:", "1000 services", false)
	expectProblem(t, many(MaxNamespaces+1, MaxNamespaces+1), "f.yaml:", "64 namespaces", false)
	expectProblem(t, many(MaxInstances+1, 1), "f.yaml:", "limit is 254", false)
}

func FuzzAManifestGivesServicesOrProblems(f *testing.F) {
	f.Add(skeleton)
	f.Add(asJSON)
	f.Add("a: &a [*a]")
	f.Add(with("container", "env: [null]\n          ports: [null]\n          args: [null]"))
	f.Add(strings.Replace(skeleton, "image: dev.local/cart", "null", 1))
	f.Fuzz(func(t *testing.T, text string) {
		if set := read(text); len(set.Services)+len(set.Problems) == 0 {
			t.Fatal("it was dropped silently")
		}
	})
}
