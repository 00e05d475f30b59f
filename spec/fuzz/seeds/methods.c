/* What CPython's symbols look like, its table of offsets, and those of its built-in functions. */
void _PyEval_EvalFrameDefault(void), PyEval_EvalFrameEx(void);

void _PyEval_EvalFrameDefault(void)
{
}
void PyEval_EvalFrameEx(void)
{
}

const unsigned long Py_Version = 0x030d0000;
unsigned long _PyRuntime[256] = {0x7970677562656478,
                                 0x030d0000,
                                 0,
                                 4096,
                                 600,
                                 632,
                                 8192,
                                 7272,
                                 7264,
                                 7344,
                                 304,
                                 0,
                                 8,
                                 16,
                                 72,
                                 152,
                                 160,
                                 232,
                                 32,
                                 80,
                                 8,
                                 0,
                                 56,
                                 72,
                                 70,
                                 208,
                                 112,
                                 120,
                                 128,
                                 136,
                                 68,
                                 52,
                                 96,
                                 104,
                                 200,
                                 40,
                                 16,
                                 32,
                                 64,
                                 32,
                                 16,
                                 40};

static void *methods[8] = {"one", (void *)PyEval_EvalFrameEx, (void *)1};
static void *slots[4] = {(void *)64, methods};
void *module[4] = {"module", 0, 0, methods};
void *type[4] = {"type", 0, 0, slots};
