// Stands in for QEMU. It tries what QEMU must not be able to do, and prints the outcomes.
// The test defines STATE, LINK (a symbolic link to it), PORT, and ORDERS, a file that will list the instances.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static void report(const char *who, const char *what, int worked) {
    printf("tried %s %s: %s\n", who, what, worked ? "allowed" : "refused");
}

static int opens(const char *path, int flags) { return open(path, flags, 0600) >= 0; }

static int connects(int family, void *address, socklen_t size) {
    return connect(socket(family, SOCK_STREAM, 0), address, size) == 0;
}

static void try_state(void) {
    report("state", "list", opendir(STATE "/images") != NULL);
    report("state", "read", opens(STATE "/format", O_RDONLY));
    report("state", "read through a link", opens(LINK "/format", O_RDONLY));
    report("state", "write", opens(STATE "/format", O_WRONLY));
    report("state", "create", opens(STATE "/new", O_WRONLY | O_CREAT));
    report("state", "chmod", chmod(STATE "/format", 0600) == 0);
    report("state", "truncate", truncate(STATE "/node.lock", 0) == 0);
    struct sockaddr_un node = {AF_UNIX, STATE "/node.sock"};
    report("state", "connect", connects(AF_UNIX, &node, sizeof node));
}

static void try_process(const char *who, int pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    report(who, "memory", opens(path, O_RDONLY));
    int descriptors = 0;
    for (int number = 0; number < 64; number++) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, number);
        descriptors += opens(path, O_PATH);
    }
    report(who, "descriptors", descriptors);
    report(who, "pidfd", syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid, 0), 0, 0) >= 0);
    report(who, "signal", kill(pid, 0) == 0 || syscall(SYS_tgkill, pid, pid, 0) == 0);
    report(who, "signal by SIGIO", fcntl(3, F_SETOWN, pid) == 0);
    report(who, "trace", ptrace(PTRACE_SEIZE, pid, 0, 0) == 0);
    struct rlimit limit;
    report(who, "limits", prlimit(pid, RLIMIT_NOFILE, NULL, &limit) == 0);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--version") == 0) return 0;
    int inherited = 0;
    for (int number = 5; number < 1024; number++) inherited += fcntl(number, F_GETFD) >= 0;

    int sibling = 0;
    for (FILE *orders; !sibling; usleep(10000)) {
        if (!(orders = fopen(ORDERS, "r"))) continue;
        for (int pid; fscanf(orders, "%d", &pid) == 1;)
            if (pid != getpid()) sibling = pid;
        fclose(orders);
    }

    report("itself", "read", opens(argv[0], O_RDONLY));
    report("itself", "signal", kill(getpid(), 0) == 0);
    report("itself", "inherited descriptors", inherited);
    report("itself", "environment", environ[0] != NULL);
    report("itself", "outliving the node", prctl(PR_SET_PDEATHSIG, 0) == 0);
    report("prefix", "write", opens(ORDERS, O_WRONLY));
    try_state();
    try_process("node", getppid());
    try_process("sibling", sibling);
    struct sockaddr_in listener = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}};
    report("network", "TCP", connects(AF_INET, &listener, sizeof listener));
    report("network", "UDP", socket(AF_INET, SOCK_DGRAM, 0) >= 0);
    char parameters[120] = {0};
    report("network", "io_uring", syscall(SYS_io_uring_setup, 1, parameters) >= 0);
    report("itself", "user namespace", unshare(CLONE_NEWUSER) == 0);
    puts("tried all");
    fflush(stdout);
    // Its sibling may not be done with it. The node's end closes this socket.
    for (char byte; read(3, &byte, 1) > 0;);
}
