package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"sure/orchestrator/internal/admin"
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/state"
)

func logsCommand() *cobra.Command {
	var (
		follow    bool
		namespace string
	)
	command := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print a service's output",
		Long:  "Print the output of a service's instances, past and present. It is kept after the node stops.",
		Args:  arguments(1),
		RunE: func(command *cobra.Command, args []string) error {
			name := args[0]
			if err := cmp.Or(checkName("service's name", name), checkName("namespace", namespace)); err != nil {
				return err
			}
			folder, err := stateForReading()
			if err != nil {
				return err
			}
			err = admin.Client{Folder: folder}.Logs(command.Context(), os.Stdout, namespace, name, follow)
			if errors.Is(err, state.ErrNoNode) && !follow {
				if err := logs.CopySaved(os.Stdout, folder.Logs(), namespace, name); !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			return err
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the node stops")
	command.Flags().StringVarP(&namespace, "namespace", "n", "default", "the service's `NAMESPACE`")
	return command
}
