// Package libexec finds the programs that ship with sure.
package libexec

import (
	"fmt"
	"os"
	"path/filepath"
)

// Programs are absolute paths.
type Programs struct{ Gateway, Keeper, Confine, Runtime string }

// Find returns the programs that a node runs.
func Find() (programs Programs, err error) {
	if programs.Gateway, err = Path("sure-gateway"); err != nil {
		return Programs{}, err
	}
	if programs.Keeper, err = Path("sure-keeper"); err != nil {
		return Programs{}, err
	}
	if programs.Confine, err = Path("sure-confine"); err != nil {
		return Programs{}, err
	}
	if programs.Runtime, err = Path("sure-runtime"); err != nil {
		return Programs{}, err
	}
	return programs, nil
}

// Path looks in ../libexec/sure, beside the folder of this executable.
func Path(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find the path of sure itself: %w", err)
	}
	path := filepath.Join(filepath.Dir(self), "..", "libexec", "sure", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf(
			"a part of sure is missing (%w); run `make build`, and keep bin/ and libexec/ side by side", err)
	}
	return path, nil
}
