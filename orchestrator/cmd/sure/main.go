// Command sure builds functions and serves them, each as a unikernel in its own VM.
package main

import (
	"os"

	"sure/orchestrator/internal/cli"
)

func main() { os.Exit(cli.Main()) }
