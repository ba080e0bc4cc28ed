package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxDepth = 8

// Function is something to build.
type Function struct {
	Name string
	// Source is its folder or file.
	Source string
	// Image is the name that it will have in the store.
	Image string

	crate      *cargoPackage // Nil if it came as an executable.
	executable string
}

// Find returns the function that path is, or else those below it.
func Find(ctx context.Context, path string, warn func(string)) ([]*Function, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot build %s: %w; name a function's folder or a static executable",
			path, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return []*Function{newFunction(filepath.Base(path), path, nil)}, nil
	}
	f := finder{warn: warn, packages: map[string]*cargoPackage{}}
	if err := f.search(ctx, path, 0); err != nil {
		return nil, err
	}
	if len(f.found) == 0 {
		return nil, fmt.Errorf("there is no function in or below %s; a function's folder has a Cargo.toml with "+
			"one binary. For another language, build a static executable and name that file", path)
	}
	return f.found, nil
}

func newFunction(name, source string, crate *cargoPackage) *Function {
	function := &Function{Name: name, Source: source, Image: "dev.local/" + name, crate: crate}
	if crate == nil {
		function.executable = source
	}
	return function
}

type finder struct {
	warn func(string)
	// By the real path of their folders.
	packages map[string]*cargoPackage
	found    []*Function
}

func (f *finder) search(ctx context.Context, folder string, depth int) error {
	function, err := f.functionIn(ctx, folder)
	if function != nil {
		f.found = append(f.found, function)
	}
	if err != nil || function != nil || depth == maxDepth {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() && name[0] != '.' && name != "target" && name != "vendor" && name != "node_modules" {
			if err := f.search(ctx, filepath.Join(folder, name), depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// functionIn returns nil for a folder that is no function, such as a library or a workspace's root.
func (f *finder) functionIn(ctx context.Context, folder string) (*Function, error) {
	kraft, err := readKraft(folder, f.warn)
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	name, source := filepath.Base(absolute), folder
	if kraft != nil {
		name, source = cmp.Or(kraft.name, name), filepath.Join(folder, kraft.source)
	}
	crate, err := f.packageIn(ctx, source)
	if err != nil {
		return nil, err
	}
	var binaries []string
	if crate != nil {
		binaries = crate.binaries()
	}
	switch {
	case len(binaries) == 1:
		return newFunction(name, source, crate), nil
	case len(binaries) > 1:
		return nil, fmt.Errorf("%s has several binaries (%s); choose the function with `default-run` in its Cargo.toml",
			source, strings.Join(binaries, ", "))
	case kraft != nil:
		return nil, fmt.Errorf("%s: %s holds no Cargo package with a binary. For another language, "+
			"build a static executable and name that file", kraft.path, source)
	}
	return nil, nil
}

func (f *finder) packageIn(ctx context.Context, folder string) (*cargoPackage, error) {
	if _, err := os.Stat(filepath.Join(folder, "Cargo.toml")); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if known := f.packages[realPath(folder)]; known != nil {
		return known, nil
	}
	members, err := workspacePackages(ctx, folder)
	for _, member := range members {
		f.packages[realPath(filepath.Dir(member.Manifest))] = &member
	}
	return f.packages[realPath(folder)], err
}

func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path
}
