package qemu

import (
	"fmt"
	"strings"

	"sure/orchestrator/internal/wire"
)

// The descriptors at which a VM's QEMU expects its connections to the two ivshmem servers.
const (
	controlDescriptor = 3
	poolDescriptor    = 4
)

// machine returns the arguments that instances and the probe share.
func (q QEMU) machine(accel Accelerator, ramBytes uint64) []string {
	accelerator, cpu := "kvm", "host"
	if accel == TCG {
		// The default translation cache is 1 GiB for each VM.
		// Without xsaveopt, QEMU 7.2 hangs when the guest turns XSAVE on.
		accelerator, cpu = "tcg,tb-size=8", "Nehalem,level=13,+pku,+xsave,+xsaveopt,+fsgsbase"
	}
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		// The PIT would tick in an idle VM.
		"-M", "q35,pit=off,sata=off,smbus=off,usb=off,vmport=off",
		"-accel", accelerator, "-cpu", cpu,
		// Unless a second CPU is possible, TCG drops LOCK prefixes and fences, and atomics between VMs fail.
		"-smp", "1,maxcpus=2",
		"-m", fmt.Sprintf("%dM", (ramBytes+1<<20-1)>>20),
		"-bios", "qboot.rom", "-kernel", q.Kernel,
		"-chardev", "stdio,id=console,signal=off", "-device", "isa-debugcon,iobase=0xe9,chardev=console",
		"-device", "isa-debug-exit,iobase=0xf4,iosize=4",
	}
}

// InstanceArgs is the command line of an empty VM. It takes the control region's connection as its first
// extra descriptor, and the pool's as its second.
func (q QEMU) InstanceArgs(accel Accelerator, ramBytes uint64) []string {
	doorbell := func(id string, descriptor, address int) []string {
		return strings.Fields(fmt.Sprintf(
			"-chardev socket,id=%[1]s,fd=%[2]d -device ivshmem-doorbell,vectors=1,chardev=%[1]s,addr=%[3]d",
			id, descriptor, address))
	}
	args := append(q.launch(accel, poolDescriptor+1), q.machine(accel, ramBytes)...)
	args = append(args, doorbell("control", controlDescriptor, 4)...)
	return append(args, doorbell("pool", poolDescriptor, 5)...)
}

func (q QEMU) probeArgs(accel Accelerator) []string {
	args := append(q.launch(accel, controlDescriptor), q.machine(accel, wire.RuntimeRAM)...)
	return append(args, "-append", "probe")
}
