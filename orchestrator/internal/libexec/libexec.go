// Package libexec finds the programs that ship with sure.
package libexec

import (
	"fmt"
	"os"
	"path/filepath"
)

// Programs are absolute paths.
type Programs struct{ Gateway, Keeper, Runtime string }

// Find looks in ../libexec/sure, beside the folder of this executable.
func Find() (Programs, error) {
	self, err := os.Executable()
	if err != nil {
		return Programs{}, fmt.Errorf("cannot find the path of sure itself: %w", err)
	}
	folder := filepath.Join(filepath.Dir(self), "..", "libexec", "sure")
	programs := Programs{
		Gateway: filepath.Join(folder, "sure-gateway"),
		Keeper:  filepath.Join(folder, "sure-keeper"),
		Runtime: filepath.Join(folder, "sure-runtime"),
	}
	for _, path := range []string{programs.Gateway, programs.Keeper, programs.Runtime} {
		if _, err := os.Stat(path); err != nil {
			return Programs{}, fmt.Errorf(
				"a part of sure is missing (%w); run `make build`, and keep bin/ and libexec/ side by side", err)
		}
	}
	return programs, nil
}
