"""`sure inspect`, and the repairs of `sure build`. Programs run on the host before and after."""

import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import ROOT, Node, build, compile_c, refusal, service, sure, wait_until

SOURCES = ROOT / "tests/inspector"
WRPKRU = b"\x0f\x01\xef"
# Prints the four bytes of %eax, and exits.
REPORT = """
    push %rax; mov %rsp, %rsi; mov $4, %edx; mov $1, %edi; mov $1, %eax; syscall
    xor %edi, %edi; mov $60, %eax; syscall
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def inspect(target, state):
    result = sure("inspect", target, "-o", "json", state=state, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["findings"] else 0)
    assert report["clean"] == (not report["findings"])
    assert report["repairable"] == all(finding["action"] != "refuse" for finding in report["findings"])
    return report["findings"]


def verdicts(target, state):
    return [(finding["kind"], finding["action"]) for finding in inspect(target, state)]


def repair(program, state):
    """Builds an image of the program, which must be clean, and returns the executable in it."""
    before = program.read_bytes()
    sure("build", program, "--image", "dev.local/repaired", state=state)
    assert program.read_bytes() == before
    assert inspect("dev.local/repaired", state) == []

    def blob(descriptor):
        return state / "images/blobs" / descriptor["digest"].replace(":", "/")

    [entry] = json.loads((state / "images/index.json").read_text())["manifests"]
    repaired = state.parent / "repaired" / program.name
    repaired.parent.mkdir(exist_ok=True)
    with tarfile.open(blob(json.loads(blob(entry).read_text())["layers"][0])) as layer:
        repaired.write_bytes(layer.extractfile("repaired").read())
    repaired.chmod(0o755)
    return repaired


def assemble(folder, code, *flags, linking="-static"):
    """A program without a C library and without unwind tables."""
    source = f".globl _start\n_start:\n{code}\n.section .note.GNU-stack\n"
    command = ["cc", "-nostdlib", linking, "-x", "assembler", "-", "-o", folder / "program", *flags]
    run(*command, input=source.encode())
    return folder / "program"


def compile_cases(folder, *flags):
    run("cc", "-O2", *flags, SOURCES / "cases.c", SOURCES / "cases.S", "-o", folder / "cases")
    return folder / "cases"


def drop_section_headers(program):
    elf = program.read_bytes()
    program.write_bytes(elf[:40] + bytes(8) + elf[48:60] + bytes(4) + elf[64:])


def address_of(symbol, program):
    return int(re.search(rf"^(\w+) \w {symbol}$", run("nm", program, text=True), re.MULTILINE)[1], 16)


@pytest.mark.parametrize("flags", [["-static"], ["-static", "-s"], ["-static-pie", "-fPIE", "-s"]])
def test_glibcs_unused_xrstor_is_trapped(tmp_path, state, flags):
    program = compile_c(tmp_path / "greeter", 'printf("%s %.1f", "hello", 1.5);', flags)
    assert verdicts(program, state) == [("instruction", "trap")] * 2
    message = sure("build", program, state=tmp_path / "other").stderr
    assert message == "repaired dev.local/greeter: trapped 2 unused XRSTOR of glibc\n"
    repaired = repair(program, state)
    assert run(repaired) == b"hello 1.5"
    assert sum(old != new for old, new in zip(program.read_bytes(), repaired.read_bytes(), strict=True)) == 8


def test_the_table_names_each_finding(tmp_path, state):
    program = compile_c(tmp_path / "tiny", "return 0;")
    result = sure("inspect", program, state=state, check=False)
    assert result.returncode == 1 and "`sure build` repairs it" in result.stderr
    assert re.search(r"^0x\w+ +XRSTOR +instruction +trap +_dl_runtime_resolve_xsavec$", result.stdout, re.M)


def test_a_clean_program_is_packed_as_it_is(tmp_path, state):
    # Neither the neighbours of the two instructions count, nor data that is not executable.
    program = assemble(tmp_path, f"lfence; {REPORT}; rdpkru; xsave (%rax); .section .rodata; wrpkru")
    assert "is clean" in sure("inspect", program, state=state).stdout
    assert sure("build", program, state=tmp_path / "other").stderr == ""
    assert repair(program, state).read_bytes() == program.read_bytes()


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_every_kind_of_chance_match_is_repaired(tmp_path, state, linking):
    program = compile_cases(tmp_path, "-fPIE", linking)
    output = run(program, text=True)
    findings = inspect(program, state)
    actions = {
        each["symbol"]: each["action"].replace("-", "") for each in findings if each["kind"] == "chance"
    }
    cases = [line.split()[0] for line in output.splitlines()]
    assert len(cases) > 30 and actions == {case: case.split("_")[0] for case in cases}
    assert run(repair(program, state), text=True) == output

    run("strip", program)
    assert inspect(program, state) == [
        {key: each[key] for key in each if key != "symbol"} for each in findings
    ]
    assert run(repair(program, state), text=True) == output


def test_unwind_tables_are_found_without_section_headers(tmp_path, state):
    program = compile_cases(tmp_path, "-fPIE", "-static-pie")
    drop_section_headers(program)
    assert run(repair(program, state)) == run(program)


def test_a_repaired_program_does_the_same_in_an_instance(tmp_path):
    program = compile_cases(tmp_path, "-fPIE", "-static-pie", "-s", "-Wl,-z,noseparate-code")
    expected = run(program, text=True).splitlines()
    build(program)
    with Node(service("cases"), ready=False) as node:
        node.wait_for_output("default/cases")
        logs = wait_until(lambda: expected[-1].split()[0] in (logs := node.logs("cases")) and logs)
    assert [line for line in expected if line not in logs] == []


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_exceptions_pass_through_repaired_code(tmp_path, state, linking):
    program = tmp_path / "unwinding"
    run("c++", "-O2", "-fPIE", linking, "-s", SOURCES / "unwinding.cc", "-o", program)
    assert {("chance", "redirect"), ("chance", "move")} <= set(verdicts(program, state))
    assert run(repair(program, state)) == b"ef0108\n"


def test_a_constant_is_no_address_in_a_position_independent_program(tmp_path, state):
    # Only an indirect jump leads to the match, so its function must not seem to point at data in itself.
    code = f"""
        .cfi_startproc; mov $0x1004, %ecx; lea _start(%rip), %rax; add $1f - _start, %rax; jmp *%rax
        1: mov $0xef010f, %eax; {REPORT}; ud2; .cfi_endproc"""
    program = assemble(tmp_path, code, linking="-static-pie")
    assert address_of("_start", program) == 0x1000
    assert run(repair(program, state)) == WRPKRU + b"\0"


def test_a_match_across_two_pages_is_repaired(tmp_path, state):
    code = f"jmp 1f; .org 4094; 1: mov $0xef010f, %eax; {REPORT}"
    program = assemble(tmp_path, code, "-s")
    assert [int(finding["address"], 16) % 4096 for finding in inspect(program, state)] == [4095]
    assert run(repair(program, state)) == WRPKRU + b"\0"


@pytest.mark.parametrize("first", [1, 2])
def test_a_match_across_two_segments_counts_only_if_they_touch(tmp_path, state, first):
    def link(second_address):
        (tmp_path / "script").write_text(f"""
            PHDRS {{ one PT_LOAD FLAGS(5); two PT_LOAD FLAGS(5); }}
            SECTIONS {{
                .text 0x401000 : {{ *(.text) }} :one
                .second {second_address} : {{ *(.second) }} :two
                /DISCARD/ : {{ *(.note*) }}
            }}""")
        head, tail = (", ".join(map(str, part)) for part in (WRPKRU[:first], WRPKRU[first:]))
        code = f'jmp 1f; .org {4095 - first}; 1: .byte 0xb8, {head}; .section .second, "ax"; .byte {tail}, 0'
        return assemble(tmp_path, f"{code}; {REPORT}", "-T", tmp_path / "script", "-Wl,--build-id=none")

    assert inspect(link(0x403000), state) == []
    program = link(0x402000)
    assert [finding["address"] for finding in inspect(program, state)] == [hex(0x402000 - first)]
    assert run(repair(program, state)) == run(program) == WRPKRU + b"\0"


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_data_in_a_segment_of_code_loses_the_right_to_run(tmp_path, state, linking):
    main = """
        static const char table[3 * 4096] = {[6000] = 0x0f, 0x01, 0xef};
        static __thread int start = 5999;
        return fwrite(table + start + argc, 1, 3, stdout) != 3;"""
    program = compile_c(tmp_path / "table", main, ["-fPIE", linking, "-s", "-Wl,-z,noseparate-code"])
    assert ("data", "split") in verdicts(program, state)
    assert run(repair(program, state)) == WRPKRU


def test_tables_among_the_code_are_kept_and_the_program_headers_can_grow(tmp_path, state):
    # Each table takes two more headers, and the C library needs those to find its thread-local data.
    tables = "".join(
        f".pushsection .text.tables; .p2align 12; .type table{number}, @object; table{number}: wrpkru; "
        f".p2align 12; .size table{number}, 4096; ret; .popsection;"
        for number in range(4)
    )
    main = f"""
        asm("{tables}");
        extern const char table0[], table3[];
        static __thread int length = 3;
        printf("%.*s%.*s", length, table0, length, table3);"""
    program = compile_c(tmp_path / "tables", main, ["-fPIE", "-static-pie"])
    split = [finding["symbol"] for finding in inspect(program, state) if finding["action"] == "split"]
    assert split == ["table0", "table1", "table2", "table3"]
    assert run(repair(program, state)) == WRPKRU * 2


@pytest.mark.parametrize(
    ("code", "name", "prefix"),
    [("wrpkru", "WRPKRU", 0), ("xrstor 0x40(%rsp)", "XRSTOR", 0), ("xrstor64 (%rdi)", "XRSTOR", 1)],
)
def test_a_real_use_is_refused_with_its_place(tmp_path, state, code, name, prefix):
    symbol = "_ZN4keys4liftEv"
    program = assemble(tmp_path, f"call {symbol}; ud2; {symbol}: {code}; ret")
    assert verdicts(program, state) == [("instruction", "refuse")]
    message = refusal("build", program, state=state)
    assert f"{name} at {address_of(symbol, program) + prefix:#x} in keys::lift(): the program uses" in message
    assert "remove it" in message and not (state / "images/index.json").exists()


def test_a_use_in_a_library_is_refused_when_stripped_too(tmp_path, state):
    program = compile_c(tmp_path / "keys", "int pkey_set(int, unsigned); return pkey_set(1, 0);")
    [address] = re.findall(r"WRPKRU at (\w+) in pkey_set:", refusal("build", program, state=state))
    run("strip", program)
    assert f"WRPKRU at {address}: the program uses" in refusal("build", program, state=state)


def test_a_symbol_cannot_control_the_terminal(tmp_path, state):
    program = assemble(tmp_path, "jmp XXXXX; XXXXX: wrpkru")
    program.write_bytes(program.read_bytes().replace(b"XXXXX", b"\x1b[2J\n"))
    assert r" in \u{1b}[2J\n: " in refusal("build", program, state=state)


@pytest.mark.parametrize(
    ("code", "kind", "remedy"),
    [
        # The first three end in data that would decode as a MOV.
        ("ret; .byte 0xb8, 0x0f, 0x01, 0xef, 0", "unknown", "unwind tables"),
        ("lea 1f(%rip), %rsi; syscall; 1: .byte 0xb8, 0x0f, 0x01, 0xef, 0; ret", "unknown", "unwind tables"),
        (
            ".cfi_startproc; mov 1f, %eax; ret; 1: .long 0xef010fb8; .byte 0; ret; .cfi_endproc",
            "unknown",
            ".rodata",
        ),
        # A branch leads into the instruction.
        ("jz 1f + 4; 1: mov $0x90ef010f, %eax; ret", "unknown", "where its instructions start"),
        ("ret; .type key, @object; key: wrpkru; .size key, 3", "data", "-z,separate-code"),
        # Neither instruction has room for a jump, and no padding is near.
        ("orb $0xae, (%rdi); 1: sub %ecx, %edx; jnz 1b; ret", "chance", "change this code"),
    ],
)
def test_a_match_that_has_no_safe_repair_is_refused(tmp_path, state, code, kind, remedy):
    program = assemble(tmp_path, code)
    assert verdicts(program, state) == [(kind, "refuse")]
    assert remedy in refusal("build", program, state=state)


@pytest.mark.parametrize(
    ("code", "flags", "cause"),
    [
        ('ret; .section .both, "awx"; ret', ["-Wl,--no-warn-rwx-segments"], "both writable and executable"),
        ("ret; .data; .byte 1", ["-Wl,-z,max-page-size=16,-z,common-page-size=16"], "share a page"),
        (".rept 10001; wrpkru; .endr", [], "more than 10000 times"),
        (".rept 7; wrpkru; .endr", [], "and 2 more"),
    ],
)
def test_what_no_instance_would_load_is_refused(tmp_path, state, code, flags, cause):
    program = assemble(tmp_path, code, *flags)
    assert cause in refusal("build", program, state=state)
    assert cause in refusal("inspect", program, state=state)


def test_what_is_no_program_cannot_be_inspected(state):
    assert "not an ELF file" in refusal("inspect", "Makefile", state=state)
    assert "absent is no file, and the image absent is not in" in refusal("inspect", "absent", state=state)
    assert "json, yaml" in refusal("inspect", "Makefile", "-o", "xml", state=state)


def go_build(source, output, *flags, go="go", env=None):
    env = {**os.environ, "CGO_ENABLED": "0", **(env or {})}
    run(go, "build", "-C", source, "-buildvcs=false", *flags, "-o", output, env=env)
    return output


def test_gos_runtime_preempts_and_recovers_in_repaired_code(tmp_path, state):
    program = go_build(SOURCES / "gofunction", tmp_path / "gofunction", "-ldflags=-s -w")
    moved = [finding["symbol"] for finding in inspect(program, state) if finding["action"] == "move"]
    assert moved.count("main.store") == 1 and moved.count("main.spin") == 2
    output = run(program, text=True)
    assert "main.store 20\n" in output and "nil pointer dereference" in output
    assert run(repair(program, state), text=True) == output


def test_the_go_toolchain_works_once_repaired(tmp_path, state):
    root, tools = map(Path, run("go", "env", "GOROOT", "GOTOOLDIR", text=True).splitlines())
    programs = [root / "bin/go", root / "bin/gofmt", *tools.iterdir()]
    repaired = {program.name: repair(program, state) for program in programs}
    for program in programs[2:]:
        assert run(repaired[program.name], "-V=full") == run(program, "-V=full")
    untidy = b"package p\nvar  x=1"
    assert run(repaired["gofmt"], input=untidy) == b"package p\n\nvar x = 1\n"

    # Go's cache knows a package by its folder, so each of the two is really compiled.
    sources = [shutil.copytree(SOURCES / "gofunction", tmp_path / name) for name in ("one", "two")]
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(f'#!/bin/sh\ntool=$1; shift; exec "{repaired["go"].parent}/${{tool##*/}}" "$@"\n')
    wrapper.chmod(0o755)
    options = {"go": repaired["go"], "env": {"GOROOT": str(root)}}
    ours = go_build(sources[0], tmp_path / "ours", "-toolexec", wrapper, **options)
    assert run(ours) == run(go_build(sources[1], tmp_path / "theirs"))
