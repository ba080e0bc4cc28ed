package store

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

// program returns the smallest static executable that holds mark.
func program(mark string) []byte {
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1,
		Entry: 0x400000, Phoff: 64, Phentsize: 56, Phnum: 1,
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	segment := elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_X), Vaddr: 0x400000, Filesz: 120, Memsz: 120}
	content, _ := binary.Append(nil, binary.LittleEndian, header)
	content, _ = binary.Append(content, binary.LittleEndian, segment)
	return append(content, mark...)
}

func newStore(t *testing.T) Store { return Store(filepath.Join(t.TempDir(), "images")) }

func put(t *testing.T, s Store, reference, mark string) (digest string) {
	tag, _ := ParseTag(reference)
	image, err := Pack("main", program(mark))
	if err == nil {
		err = s.Put(tag, image)
	}
	if err != nil {
		t.Error(err)
		return ""
	}
	hash, _ := image.Digest()
	return hash.String()
}

func expect(t *testing.T, s Store, reference, mark string) {
	t.Helper()
	if loaded, err := s.Load(reference, nil, nil); err != nil || !bytes.Equal(loaded.Executable, program(mark)) {
		t.Errorf("%s is not %q: %v", reference, mark, err)
	}
}

func TestTheStoreIsAStandardLayout(t *testing.T) {
	s := newStore(t)
	put(t, s, "dev.local/app", "a")
	index, err := layout.ImageIndexFromPath(string(s))
	if err == nil {
		err = validate.Index(index)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnImageIsFoundByTagOrDigest(t *testing.T) {
	s := newStore(t)
	digest := put(t, s, "dev.local/app", "one")
	put(t, s, "dev.local/app:v2", "two")
	expect(t, s, "dev.local/app:latest", "one")
	expect(t, s, "dev.local/app:v2", "two")
	expect(t, s, "dev.local/app@"+digest, "one")
	if again := put(t, newStore(t), "dev.local/app", "one"); again != digest {
		t.Error("the same executable has another digest")
	}
	for _, empty := range []Store{s, newStore(t)} {
		if _, err := empty.Load("dev.local/other", nil, nil); err == nil || !strings.Contains(err.Error(), "sure build") {
			t.Errorf("a missing image gives %v", err)
		}
	}
}

func TestRebuildingFreesOnlyWhatNoTagNeeds(t *testing.T) {
	s := newStore(t)
	put(t, s, "dev.local/kept", "0")
	for i := range 4 {
		put(t, s, "dev.local/app", fmt.Sprint(i))
	}
	expect(t, s, "dev.local/kept", "0")
	expect(t, s, "dev.local/app", "3")
	if blobs, _ := os.ReadDir(s.blobs()); len(blobs) != 6 {
		t.Errorf("two images have %d blobs", len(blobs))
	}
}

func TestConcurrentBuildsLoseNothing(t *testing.T) {
	s := newStore(t)
	var builds sync.WaitGroup
	for i := range 16 {
		builds.Go(func() {
			put(t, s, fmt.Sprint("dev.local/f", i), fmt.Sprint(i))
			expect(t, s, fmt.Sprint("dev.local/f", i), fmt.Sprint(i))
		})
	}
	builds.Wait()
	for i := range 16 {
		expect(t, s, fmt.Sprint("dev.local/f", i), fmt.Sprint(i))
	}
}

func TestCommandAndArgsFollowKubernetes(t *testing.T) {
	s := newStore(t)
	put(t, s, "dev.local/app", "a")
	for _, c := range []struct{ command, args, wanted []string }{
		{nil, nil, []string{"/main"}},
		{nil, []string{"x"}, []string{"/main", "x"}},
		{[]string{"main", "y"}, []string{"x"}, []string{"main", "y", "x"}},
	} {
		if loaded, err := s.Load("dev.local/app", c.command, c.args); err != nil || !slices.Equal(loaded.Args, c.wanted) {
			t.Errorf("%q and %q give %q, %v", c.command, c.args, loaded.Args, err)
		}
	}
	if _, err := s.Load("dev.local/app", []string{"/bin/sh"}, nil); err == nil || !strings.Contains(err.Error(), `"/main"`) {
		t.Errorf("a command that the image lacks gives %v", err)
	}
}
