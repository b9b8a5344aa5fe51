/* A QEMU 7.2 plugin for the benchmark alone: prints how many guest instructions ran. */
#include <stdint.h>
#include <stdio.h>

typedef uint64_t plugin;
typedef void block;
extern size_t qemu_plugin_tb_n_insns(block *);
extern void qemu_plugin_register_vcpu_tb_exec_inline(block *, int operation, void *counter, uint64_t amount);
extern void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, block *));
extern void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);

enum { ADD = 0 };
int qemu_plugin_version = 1;
static uint64_t executed;

static void on_translation(plugin self, block *code) {
  qemu_plugin_register_vcpu_tb_exec_inline(code, ADD, &executed, qemu_plugin_tb_n_insns(code));
}

static void on_end(plugin self, void *unused) { dprintf(1, "%ju\n", (uintmax_t)executed); }

int qemu_plugin_install(plugin self, const void *info, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(self, on_translation);
  qemu_plugin_register_atexit_cb(self, on_end, NULL);
  return 0;
}
