package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"sure/orchestrator/internal/awake"
	"sure/orchestrator/internal/child"
	"sure/orchestrator/internal/logs"
	"sure/orchestrator/internal/state"
)

type Accelerator string

const (
	Auto Accelerator = "auto"
	KVM  Accelerator = "kvm"
	TCG  Accelerator = "tcg"
)

// QEMU's exit statuses after the probe. The guest writes N to isa-debug-exit, and QEMU exits with 1 + 2N.
const (
	probeFine   = 33
	probeNoKeys = 35
	probeSlow   = 37
)

var probeTimeouts = map[Accelerator]time.Duration{KVM: 3 * time.Second, TCG: 30 * time.Second}

// Choose settles the accelerator. If Auto falls back to TCG, note says why. The verdict on KVM is remembered
// in the file at memo.
func (q QEMU) Choose(ctx context.Context, wanted Accelerator, memo string) (_ Accelerator, note string, _ error) {
	if wanted == TCG {
		return TCG, "", nil
	}
	known, problem := q.recall(memo)
	// One who insists on KVM may have just repaired it. Permissions change, and are cheap to check.
	if !known || (wanted == KVM && problem != nil) || openKVM() != nil {
		problem = q.ProbeKVM(ctx, memo)
	}
	switch {
	case ctx.Err() != nil:
		return "", "", ctx.Err()
	case problem == nil:
		return KVM, "", nil
	case wanted == KVM:
		return "", "", fmt.Errorf("KVM cannot be used: %w; use --accel auto or --accel tcg", problem)
	}
	return TCG, fmt.Sprintf("using TCG, QEMU's slower emulation, because KVM cannot be used: %v", problem), nil
}

// ProbeKVM returns why KVM cannot be used, if so, and notes its verdict at memo.
func (q QEMU) ProbeKVM(ctx context.Context, memo string) error {
	if err := openKVM(); err != nil {
		return err
	}
	problem := q.Probe(ctx, KVM)
	if ctx.Err() == nil {
		q.remember(memo, problem)
	}
	return problem
}

func openKVM() error {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("this machine has no /dev/kvm")
	case errors.Is(err, fs.ErrPermission):
		return errors.New("you may not open /dev/kvm (join the group kvm)")
	case err != nil:
		return err
	}
	return device.Close()
}

// Probe boots the kernel with no function, and returns why instances cannot run like that, if so.
func (q QEMU) Probe(ctx context.Context, accel Accelerator) error {
	var tail logs.Tail
	output := logs.NewSplitter(tail.Add)
	process, err := child.Start(q.probeArgs(accel), output)
	if err != nil {
		return err
	}
	timeout := probeTimeouts[accel]
	ctx, cancel := awake.WithTimeout(ctx, timeout, fmt.Errorf("a test guest did not finish in %v", timeout))
	defer cancel()
	context.AfterFunc(ctx, process.Kill)
	<-process.Done()
	output.Flush()

	switch code := process.ExitCode(); {
	case code == probeFine, code == probeSlow && accel == TCG:
		return nil
	case code == probeNoKeys:
		return errors.New("its guests get no memory protection keys")
	case code == probeSlow:
		return errors.New("its guests run far slower than hardware should")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("a test guest failed: QEMU %s, saying %q", process.Ending(), strings.Join(tail.Lines(), " "))
}

// verdict holds until the host reboots or QEMU changes.
type verdict struct {
	BootID  string `json:"boot_id"`
	QEMU    string `json:"qemu"`
	Problem string `json:"problem"`
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

func (q QEMU) recall(memo string) (known bool, problem error) {
	var v verdict
	text, err := os.ReadFile(memo)
	if err != nil || json.Unmarshal(text, &v) != nil || v.BootID != bootID() || v.QEMU != q.Version {
		return false, nil
	}
	if v.Problem != "" {
		return true, fmt.Errorf("%s (`sure doctor` checks again)", v.Problem)
	}
	return true, nil
}

func (q QEMU) remember(memo string, problem error) {
	v := verdict{BootID: bootID(), QEMU: q.Version}
	if problem != nil {
		v.Problem = problem.Error()
	}
	text, _ := json.Marshal(v)
	_ = state.WriteFile(memo, text) // Forgetting only costs another probe.
}
