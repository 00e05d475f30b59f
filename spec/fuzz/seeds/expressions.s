/* Rules that compilers seldom write: a frame address, and a saved register, that take an expression. */
    .text
    .cfi_startproc
    .fill 8
    .cfi_remember_state
    /* DW_CFA_def_cfa_expression: breg7 8, deref, lit15, and, dup, plus, plus_uconst 8 */
    .cfi_escape 0x0f, 9, 0x77, 8, 0x06, 0x3f, 0x1a, 0x12, 0x22, 0x23, 8
    .fill 8
    /* DW_CFA_expression for register 6: breg6 0, lit1, shl */
    .cfi_escape 0x10, 6, 4, 0x76, 0, 0x31, 0x24
    .fill 8
    .cfi_restore_state
    .cfi_restore 6
    .fill 8
    .cfi_endproc
    .section .note.GNU-stack
