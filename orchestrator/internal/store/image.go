package store

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"sure/orchestrator/internal/executable"
)

// Pack makes a standard linux/amd64 image whose one file, /NAME, is its entry point. It holds no dates, so
// the same executable gives the same digest.
func Pack(name string, program []byte) (v1.Image, error) {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	if err := files.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(program))}); err != nil {
		return nil, err
	}
	if _, err := files.Write(program); err != nil {
		return nil, err
	}
	if err := files.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: "amd64",
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Entrypoint: []string{"/" + name}, Env: []string{"PATH=/"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// Program is what an image runs.
type Program struct {
	Executable []byte
	// Args starts with the program's name.
	Args []string
}

// unpack applies Kubernetes' rules: command replaces the image's entry point, and either replaces its
// arguments.
func unpack(image v1.Image, command, args []string) (Program, error) {
	config, err := image.ConfigFile()
	if err != nil {
		return Program{}, err
	}
	if len(command) == 0 {
		command = config.Config.Entrypoint
		if len(args) == 0 {
			args = config.Config.Cmd
		}
	}
	argv := append(append([]string{}, command...), args...)
	if len(argv) == 0 {
		return Program{}, fmt.Errorf("it has no entry point; set `command`")
	}

	contents := mutate.Extract(image)
	defer contents.Close()
	for files := tar.NewReader(contents); ; {
		file, err := files.Next()
		if err == io.EOF {
			return Program{}, fmt.Errorf("it has no file %q; leave out `command` to run its entry point, %q",
				argv[0], config.Config.Entrypoint)
		}
		if err != nil {
			return Program{}, fmt.Errorf("it is damaged (%w); build it again", err)
		}
		if file.Typeflag == tar.TypeReg && path.Join("/", file.Name) == path.Join("/", argv[0]) {
			content, err := executable.Read(files)
			if err != nil {
				return Program{}, fmt.Errorf("%s: %w", argv[0], err)
			}
			return Program{Executable: content, Args: argv}, nil
		}
	}
}
