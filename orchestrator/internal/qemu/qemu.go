// Package qemu finds and confines QEMU, chooses its accelerator and writes its command line.
package qemu

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const program = "qemu-system-x86_64"

// QEMU is an installed emulator, and the kernel that it boots.
type QEMU struct {
	Path    string
	Version string
	Kernel  string

	launcher []string
}

// Find looks on PATH.
func Find(kernel string) (QEMU, error) {
	const remedy = "install it, on Debian or Ubuntu with `sudo apt-get install qemu-system-x86`"
	path, err := exec.LookPath(program)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		// Its libraries and firmware lie beside the real file.
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return QEMU{}, fmt.Errorf("QEMU is missing: there is no %s on PATH; %s", program, remedy)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, path, "--version").CombinedOutput()
	line, _, _ := strings.Cut(string(output), "\n")
	if err != nil {
		return QEMU{}, fmt.Errorf("%s does not run (%w: %s); re%s", path, err, line, remedy)
	}
	return QEMU{Path: path, Version: strings.TrimPrefix(line, "QEMU emulator version "), Kernel: kernel}, nil
}
