// Package executable checks that a file is a program which an instance can load.
package executable

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"

	"sure/orchestrator/internal/region"
)

// MaxBytes is the size of the largest executable.
const MaxBytes = region.MaxImage

const remedy = "a function is a static x86-64 Linux executable: " +
	"link with `gcc -static`, or with `-C target-feature=+crt-static` in Rust"

// Read returns all of a static x86-64 ELF executable, at a fixed address or position-independent. Its
// errors read well after "NAME: ".
func Read(source io.Reader) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(source, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB; strip its debug information", MaxBytes>>20)
	}
	if err := check(content); err != nil {
		return nil, fmt.Errorf("%w; %s", err, remedy)
	}
	return content, nil
}

func check(content []byte) error {
	if bytes.HasPrefix(content, []byte("#!")) {
		return errors.New("it is a script")
	}
	if !bytes.HasPrefix(content, []byte(elf.ELFMAG)) {
		return errors.New("it is not an ELF file")
	}
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return fmt.Errorf("it is a damaged ELF file (%w)", err)
	}
	if file.Machine != elf.EM_X86_64 || file.Class != elf.ELFCLASS64 || file.Data != elf.ELFDATA2LSB {
		return fmt.Errorf("it is for another processor (%v, %v)", file.Machine, file.Class)
	}
	if file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN {
		return fmt.Errorf("it is not a linked program (%v)", file.Type)
	}
	size, hasEntry := uint64(len(content)), false
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			return errors.New("it is dynamically linked")
		}
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if segment.Off > size || segment.Filesz > size-segment.Off {
			return errors.New("it is a damaged ELF file (cut short)")
		}
		if segment.Flags&elf.PF_X != 0 && file.Entry-segment.Vaddr < segment.Filesz {
			hasEntry = true
		}
	}
	if needed, _ := file.ImportedLibraries(); len(needed) > 0 || file.Entry == 0 || !hasEntry {
		return errors.New("it is a shared library, or has no entry point")
	}
	return nil
}
