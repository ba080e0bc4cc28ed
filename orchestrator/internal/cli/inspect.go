package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"sure/orchestrator/internal/executable"
	"sure/orchestrator/internal/inspector"
	"sure/orchestrator/internal/store"
)

func inspectCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:   "inspect IMAGE|FILE",
		Short: "Show where a program holds the bytes of WRPKRU or XRSTOR",
		Long: "Show where a program's code holds the bytes of WRPKRU or XRSTOR, and what `sure build` would do.\n" +
			"It fails if there are any, since no instance loads such a program unrepaired.",
		Example: "  sure inspect ./a.out\n  sure inspect dev.local/hello -o json",
		Args:    arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkChoice("-o", cmp.Or(output, "json"), "json", "yaml"); err != nil {
				return err
			}
			program, err := fileOrImage(args[0])
			if err != nil {
				return err
			}
			findings, err := inspector.Inspect(command.Context(), program)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if err := printFindings(args[0], findings, output); err != nil || len(findings) == 0 {
				return err
			}
			if err := findings.Refusal(); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return fmt.Errorf("%s: no instance would load it as it is; `sure build` repairs it", args[0])
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "", "print `json|yaml` instead of a table")
	return command
}

// fileOrImage reads the file of that name or, if there is none, the entry point of the image.
func fileOrImage(name string) ([]byte, error) {
	info, err := os.Stat(name)
	if err == nil && info.Mode().IsRegular() {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		program, err := executable.Read(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return program, nil
	}
	folder, err := stateForReading()
	if err != nil {
		return nil, err
	}
	program, err := store.Store(folder.Images()).Load(name, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("%s is no file, and %w", name, err)
	}
	return program.Executable, nil
}

func printFindings(name string, findings inspector.Findings, format string) error {
	if format != "" {
		text, err := json.MarshalIndent(map[string]any{
			"clean": len(findings) == 0, "repairable": findings.Refusal() == nil, "findings": findings,
		}, "", "  ")
		text = append(text, '\n')
		if err == nil && format == "yaml" {
			text, err = yaml.JSONToYAML(text)
		}
		if err == nil {
			_, err = os.Stdout.Write(text)
		}
		return err
	}
	if len(findings) == 0 {
		_, err := fmt.Printf("%s is clean: its code holds no WRPKRU or XRSTOR\n", name)
		return err
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "ADDRESS\tMATCH\tKIND\tACTION\tSYMBOL")
	for _, f := range findings {
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", f.Address, f.Instruction, f.Kind, f.Action, cmp.Or(f.Symbol, "-"))
	}
	return out.Flush()
}
