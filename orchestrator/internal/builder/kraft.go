package builder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

const maxKraftBytes = 1 << 20

// The names that kraft looks for, in its order.
var kraftNames = []string{"kraft.yaml", "kraft.yml", "Kraftfile.yml", "Kraftfile.yaml", "Kraftfile"}

type kraftFile struct {
	path string
	name string
	// The folder of the Cargo package, relative to this file. kraft itself has no such key.
	source string
}

// readKraft returns nil if the folder has no such file.
func readKraft(folder string, warn func(string)) (*kraftFile, error) {
	for _, name := range kraftNames {
		path := filepath.Join(folder, name)
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && (!info.Mode().IsRegular() || info.Size() > maxKraftBytes) {
			return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", path, maxKraftBytes>>20)
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return parseKraft(path, text, warn)
	}
	return nil, nil
}

func parseKraft(path string, text []byte, warn func(string)) (*kraftFile, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	kraft := &kraftFile{path: path}
	if len(document.Content) == 0 {
		return kraft, nil
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("%s:%d: expected keys and values, such as `name: hello`", path, top.Line)
	}
	texts := map[string]*string{"name": &kraft.name, "source": &kraft.source}
	for i := 0; i < len(top.Content); i += 2 {
		key, value := top.Content[i], top.Content[i+1]
		if target, ok := texts[key.Value]; ok {
			if value.Decode(target) != nil {
				return nil, fmt.Errorf("%s:%d: %s: expected a string", path, key.Line, key.Value)
			}
		} else if key.Value != "spec" && key.Value != "specification" {
			warn(fmt.Sprintf("%s:%d: %s: ignored; sure reads only `name` and `source`", path, key.Line, key.Value))
		}
	}
	return kraft, nil
}
