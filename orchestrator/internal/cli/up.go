package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sure/orchestrator/internal/manifest"
	"sure/orchestrator/internal/node"
	"sure/orchestrator/internal/store"
)

const maxProblemsShown = 50

func upCommand() *cobra.Command {
	var (
		options      nodeOptions
		files        []string
		defaultRoute string
	)
	command := &cobra.Command{
		Use:   "up",
		Short: "Run a node in the foreground",
		Long: "Run a node in the foreground. It prints a line that starts with `ready` once all services serve.\n" +
			"Ctrl-C lets calls in flight finish and then stops it; a second Ctrl-C does not wait.",
		Example: "  sure up -f apps/online-boutique/service.yaml --default-route boutique/frontend",
		Args:    arguments(0),
		RunE: func(*cobra.Command, []string) error {
			if err := options.check(); err != nil {
				return err
			}
			manifests := manifest.Set{Namespace: options.namespace}
			for _, file := range files {
				manifests.AddFile(file)
			}
			if err := reportProblems(manifests.Problems); err != nil {
				return err
			}
			route, err := findDefaultRoute(defaultRoute, manifests.Services)
			if err != nil {
				return err
			}
			folder, err := stateForWriting()
			if err != nil {
				return err
			}
			services, err := loadImages(manifests.Services, store.Store(folder.Images()))
			if err != nil {
				return err
			}
			return serve(catchInterrupts(), options, plan{
				folder: folder, home: folder, services: services, defaultRoute: route,
			})
		},
	}
	options.register(command, "127.0.0.1:9464")
	command.Flags().StringArrayVarP(&files, "filename", "f", nil,
		"serve the Knative Services of this `MANIFEST`, or - for standard input; may be repeated")
	command.Flags().StringVar(&defaultRoute, "default-route", "",
		"the service, as `NAMESPACE/NAME`, for requests whose Host names none")
	return command
}

// reportProblems prints them, and fails if any is more than a warning.
func reportProblems(problems []manifest.Problem) error {
	var faults []string
	for _, problem := range problems {
		if problem.Warning {
			warn(problem.Error())
		} else {
			faults = append(faults, problem.Error())
		}
	}
	if len(faults) == 0 {
		return nil
	}
	for _, fault := range faults[:min(len(faults), maxProblemsShown)] {
		fmt.Fprintln(os.Stderr, fault)
	}
	if len(faults) > maxProblemsShown {
		fmt.Fprintf(os.Stderr, "and %d more\n", len(faults)-maxProblemsShown)
	}
	return errors.New("nothing was started; correct the above and try again")
}

// findDefaultRoute turns the flag's NAMESPACE/NAME into NAME.NAMESPACE.
func findDefaultRoute(flag string, services []manifest.Service) (string, error) {
	if flag == "" {
		return "", nil
	}
	var public []string
	for _, s := range services {
		name := s.Namespace + "/" + s.Name
		switch {
		case name == flag && s.ClusterLocal:
			return "", fmt.Errorf("--default-route %s is cluster-local; choose a public service", flag)
		case name == flag:
			return s.Name + "." + s.Namespace, nil
		case !s.ClusterLocal:
			public = append(public, name)
		}
	}
	slices.Sort(public)
	return "", fmt.Errorf("--default-route %s names no service of -f; give NAMESPACE/NAME, one of [%s]",
		flag, strings.Join(public, ", "))
}

func loadImages(specs []manifest.Service, images store.Store) (services []node.Service, _ error) {
	var problems []manifest.Problem
	// Services that run the same program share its bytes.
	programs := map[string]store.Program{}
	for _, spec := range specs {
		key := fmt.Sprintf("%q %q %q", spec.Image, spec.Command, spec.Args)
		program, loaded := programs[key]
		if !loaded {
			var err error
			if program, err = images.Load(spec.Image, spec.Command, spec.Args); err != nil {
				problems = append(problems, spec.ImageProblem(err))
				continue
			}
			programs[key] = program
		}
		services = append(services, node.Service{Service: spec, Program: program})
	}
	return services, reportProblems(problems)
}
