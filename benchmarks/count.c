/* A QEMU 7.2 plugin for the benchmark alone. It adds the guest's instructions to the eight bytes of the file that
   COUNTER names, so that they can be read while the guest runs, and after it has been killed. */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef uint64_t plugin;
typedef void block;
extern size_t qemu_plugin_tb_n_insns(block *);
extern void qemu_plugin_register_vcpu_tb_exec_cb(block *, void (*)(unsigned, void *), int flags, void *data);
extern void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, block *));

enum { NO_REGISTERS = 0 };
int qemu_plugin_version = 1;
static uint64_t *executed;

/* Atomic, since every thread and child process adds to the same number. */
static void on_execution(unsigned cpu, void *count) { __atomic_fetch_add(executed, (size_t)count, __ATOMIC_RELAXED); }

static void on_translation(plugin self, block *code) {
  qemu_plugin_register_vcpu_tb_exec_cb(code, on_execution, NO_REGISTERS, (void *)qemu_plugin_tb_n_insns(code));
}

int qemu_plugin_install(plugin self, const void *info, int count, char **arguments) {
  executed = mmap(NULL, sizeof *executed, PROT_READ | PROT_WRITE, MAP_SHARED, open(getenv("COUNTER"), O_RDWR), 0);
  qemu_plugin_register_vcpu_tb_trans_cb(self, on_translation);
  return executed == MAP_FAILED;
}
