/* The compiled BPF programs, embedded so that running prof needs no compiler and no data file. */
__asm__(".section .rodata\n"
        ".balign 8\n"
        ".hidden prof_bpf_object, prof_bpf_object_end\n"
        ".global prof_bpf_object, prof_bpf_object_end\n"
        "prof_bpf_object: .incbin \"" PROF_BPF_OBJECT "\"\n"
        "prof_bpf_object_end:\n"
        ".previous");
