// Package inspector runs sure-inspect, which finds and repairs the bytes of WRPKRU and XRSTOR in an executable.
package inspector

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"sure/orchestrator/internal/executable"
	"sure/orchestrator/internal/libexec"
)

// maxListed is how many refused findings an error names.
const maxListed = 5

// A Finding is one match. docs/inspector.md lists the kinds and the actions.
type Finding struct {
	Address     string `json:"address"`
	Instruction string `json:"instruction"`
	Symbol      string `json:"symbol,omitempty"`
	Kind        string `json:"kind"`
	Action      string `json:"action"`
	Reason      string `json:"reason"`
}

// Findings are in the order of their addresses.
type Findings []Finding

// Inspect says what program holds, and what Repair would do. Its errors read well after "NAME: ".
func Inspect(ctx context.Context, program []byte) (Findings, error) {
	findings, _, err := run(ctx, "report", program)
	return findings, err
}

// Repair returns a copy of program that holds no match, or program itself if it has no findings. Its errors
// read well after "NAME: ".
func Repair(ctx context.Context, program []byte) ([]byte, Findings, error) {
	findings, repaired, err := run(ctx, "repair", program)
	if err != nil || len(findings) == 0 {
		return program, findings, err
	}
	if err := findings.Refusal(); err != nil {
		return nil, findings, err
	}
	// Trampolines can take it past the size limit.
	repaired, err = executable.Read(bytes.NewReader(repaired))
	return repaired, findings, err
}

// Refusal names the findings that cannot be repaired. It is nil if there are none.
func (f Findings) Refusal() error {
	refused := slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Action != "refuse" })
	if len(refused) == 0 {
		return nil
	}
	lines := []string{"no instance would load it, and it cannot be repaired:"}
	for _, finding := range refused[:min(len(refused), maxListed)] {
		place := finding.Address
		if finding.Symbol != "" {
			place += " in " + finding.Symbol
		}
		lines = append(lines, fmt.Sprintf("%s at %s: %s", finding.Instruction, place, finding.Reason))
	}
	if len(refused) > maxListed {
		lines = append(lines, fmt.Sprintf("and %d more, which `sure inspect` lists", len(refused)-maxListed))
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// Summary says in one line what Repair did.
func (f Findings) Summary() string {
	counts := map[string]int{}
	for _, finding := range f {
		counts[finding.Kind]++
	}
	var parts []string
	for _, part := range []struct{ kind, format, plural string }{
		{"instruction", "trapped %d unused XRSTOR%s of glibc", ""},
		{"chance", "re-encoded %d chance match%s", "es"},
		{"data", "made the data of %d chance match%s non-executable", "es"},
	} {
		if counts[part.kind] == 1 {
			part.plural = ""
		}
		if counts[part.kind] > 0 {
			parts = append(parts, fmt.Sprintf(part.format, counts[part.kind], part.plural))
		}
	}
	return strings.Join(parts, ", ")
}

func run(ctx context.Context, mode string, program []byte) (findings Findings, repaired []byte, _ error) {
	path, err := libexec.Path("sure-inspect")
	if err != nil {
		return nil, nil, err
	}
	command := exec.CommandContext(ctx, path, mode)
	command.Stdin = bytes.NewReader(program)
	output, err := command.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) && exit.ExitCode() == 1 {
		return nil, nil, errors.New(strings.TrimSpace(string(exit.Stderr)))
	}
	report, repaired, _ := bytes.Cut(output, []byte("\n"))
	if err == nil {
		err = json.Unmarshal(report, &findings)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s failed on it (%w); run `make build`, and report a bug if that does not help",
			path, err)
	}
	return findings, repaired, nil
}
