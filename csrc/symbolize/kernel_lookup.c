#include "symbolize/kernel_lookup.h"

#include <bpf/bpf.h>

#include "base/file.h"

#define MOVE(to, from)                                                                                       \
    {                                                                                                        \
        .code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = (to), .src_reg = (from)                              \
    }
#define WITH_NUMBER(operation, to, number)                                                                   \
    {                                                                                                        \
        .code = BPF_ALU64 | (operation) | BPF_K, .dst_reg = (to), .imm = (number)                            \
    }
#define MAP_VALUE(to, fd)                                                                                    \
    {.code = BPF_LD | BPF_DW | BPF_IMM, .dst_reg = (to), .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = (fd)},      \
    {                                                                                                        \
        0                                                                                                    \
    }

/* The verifier takes a format only from a frozen map. */
static int create_format(void)
{
    static const char format[8] = "%pS";
    const uint32_t key = 0;
    const struct bpf_map_create_opts options = {.sz = sizeof options, .map_flags = BPF_F_RDONLY_PROG};
    int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof key, sizeof format, 1, &options);
    if (fd >= 0 && (bpf_map_update_elem(fd, &key, format, BPF_ANY) < 0 || bpf_map_freeze(fd) < 0))
        file_close(&fd);
    return fd;
}

bool kernel_lookup_open(struct kernel_lookup *lookup)
{
    int format = create_format();
    lookup->result =
        format < 0 ? -1 : bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, KERNEL_LOOKUP_SIZE, 1, NULL);
    /* return bpf_snprintf(result, KERNEL_LOOKUP_SIZE, format, &(u64){context->args[0]}, 8); */
    const struct bpf_insn code[] = {
        {.code = BPF_LDX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_1},
        {.code = BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .src_reg = BPF_REG_1, .off = -8},
        MAP_VALUE(BPF_REG_1, lookup->result),
        WITH_NUMBER(BPF_MOV, BPF_REG_2, KERNEL_LOOKUP_SIZE),
        MAP_VALUE(BPF_REG_3, format),
        MOVE(BPF_REG_4, BPF_REG_10),
        WITH_NUMBER(BPF_ADD, BPF_REG_4, -8),
        WITH_NUMBER(BPF_MOV, BPF_REG_5, 8),
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_snprintf},
        {.code = BPF_JMP | BPF_EXIT},
    };
    lookup->program = lookup->result < 0 ? -1
                                         : bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "prof_name",
                                                         "Dual MIT/GPL", code, ARRAY_LENGTH(code), NULL);
    file_close(&format);
    return lookup->program >= 0;
}

void kernel_lookup_close(struct kernel_lookup *lookup)
{
    file_close(&lookup->program);
    file_close(&lookup->result);
}

bool kernel_lookup_run(const struct kernel_lookup *lookup, uint64_t address, char text[KERNEL_LOOKUP_SIZE])
{
    const uint32_t key = 0;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof address);
    return lookup->program >= 0 && bpf_prog_test_run_opts(lookup->program, &run) == 0 &&
           (int32_t)run.retval > 0 && bpf_map_lookup_elem(lookup->result, &key, text) == 0;
}
