/* A plugin for qemu 7.2. The guest's getppid() starts a count of its instructions, and its getgid() prints it. */
#include <stdint.h>
#include <stdio.h>

enum { GETPPID = 173, GETGID = 176 };

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void *);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, void *);
void qemu_plugin_register_vcpu_tb_exec_inline(void *, int, void *, uint64_t);
size_t qemu_plugin_tb_n_insns(void *);

int qemu_plugin_version = 1;
static uint64_t count;
static int counting;

static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, 0, &count, qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number) {
    if (number == GETPPID) count = 0, counting = 1;
    if (number == GETGID && counting) printf("%.2f million\n", count / 1e6), fflush(stdout), counting = 0;
}

int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
