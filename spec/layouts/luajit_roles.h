/* The part of luajit.c that prints a struct opcode_roles. Opcodes go by name, since builds lack some. */
#pragma once

struct role {
    char letter;
    const char *names; /* each between spaces */
};

static const struct role bytecode_roles[] = {
    {CODE_COMPARES, " ISLT ISGE ISLE ISGT ISEQV ISNEV ISEQS ISNES ISEQN ISNEN "},
    {CODE_TESTS, " ISEQP ISNEP ISTC ISFC IST ISF "},
    {CODE_ADDS, " ADDVN ADDNV ADDVV "},
    {CODE_SUBTRACTS, " SUBVN SUBNV SUBVV "},
    {CODE_MULTIPLIES, " MULVN MULNV MULVV "},
    {CODE_DIVIDES, " DIVVN DIVNV DIVVV "},
    {CODE_CALCULATES, " MODVN MODNV MODVV POW UNM "},
    {CODE_JOINS, " CAT "},
    {CODE_MEASURES, " LEN "},
    {CODE_HAS_UPVALUE, " UGET USETV USETS USETN USETP "},
    {CODE_MAKES_TABLE, " TNEW TDUP "},
    {CODE_HAS_GLOBAL, " GGET GSET "},
    {CODE_HAS_FIELD, " TGETS TSETS "},
    {CODE_HAS_INDEX, " TGETV TGETB TGETR TSETV TSETB TSETM TSETR VARG "},
    {CODE_CALLS, " CALLM CALL ITERC ITERN "},
    {CODE_TAIL_CALLS, " CALLMT CALLT "},
    {CODE_RETURNS, " RETM RET RET0 RET1 "},
    {CODE_JUMPS, " JMP UCLO ISNEXT "},
    {CODE_ENTERS_LOOP, " FORI JFORI "},
    {CODE_REPEATS, " FORL IFORL JFORL "},
    {CODE_ITERATES, " ITERL IITERL JITERL "},
    {CODE_MARKS_LOOP, " LOOP ILOOP JLOOP "},
    {CODE_IDLE, NULL},
};

static const struct role ir_roles[] = {
    {IR_ROLE_ORDER, " LT GE LE GT ULT UGE ULE UGT "},
    {IR_ROLE_EQUAL, " EQ NE "},
    {IR_ROLE_RETURN, " RETF "},
    {IR_ROLE_ADD, " ADD ADDOV "},
    {IR_ROLE_SUBTRACT, " SUB SUBOV "},
    {IR_ROLE_MULTIPLY, " MUL MULOV "},
    {IR_ROLE_DIVIDE, " DIV "},
    {IR_ROLE_MATH, " MOD POW NEG ABS LDEXP MIN MAX FPMATH "},
    {IR_ROLE_BITS, " BNOT BSWAP BAND BOR BXOR BSHL BSHR BSAR BROL BROR "},
    {IR_ROLE_CONVERT, " CONV TOBIT "},
    {IR_ROLE_FIXED_KEY, " HREFK "},
    {IR_ROLE_KEY, " HREF "},
    {IR_ROLE_NEW_KEY, " NEWREF "},
    {IR_ROLE_INDEX, " AREF "},
    {IR_ROLE_UPVALUE, " UREFO UREFC "},
    {IR_ROLE_LOAD, " ALOAD HLOAD ULOAD "},
    {IR_ROLE_STORE, " ASTORE HSTORE USTORE "},
    {IR_ROLE_VARIABLE, " SLOAD "},
    {IR_ROLE_FIELD, " FLOAD "},
    {IR_ROLE_BARRIER, " TBAR OBAR FSTORE "},
    {IR_ROLE_C_LOAD, " XLOAD "},
    {IR_ROLE_C_STORE, " XSTORE "},
    {IR_ROLE_C_OBJECT, " CNEW CNEWI "},
    {IR_ROLE_C_CALL, " CALLXS "},
    {IR_ROLE_TABLE, " TNEW TDUP "},
    {IR_ROLE_TEXT, " SNEW XSNEW BUFPUT BUFSTR TOSTR STRTO "},
    {IR_ROLE_CALL, " CALLN CALLA CALLL CALLS ALEN "},
    {IR_ROLE_COLLECT, " BASE LOOP GCSTEP "},
    {IR_ROLE_INTEGER, " KINT "},
    {IR_ROLE_OBJECT, " KGC "},
    {IR_ROLE_POINTER, " KPTR KKPTR "},
    {IR_ROLE_NUMBER, " KNUM "},
    {IR_ROLE_LONG, " KINT64 "},
    {IR_ROLE_SLOT, " KSLOT "},
    {IR_ROLE_NONE, NULL},
};

static char role_of(const struct role *roles, const char *name)
{
    while (roles->names && !strstr(roles->names, name))
        roles++;
    return roles->letter;
}

#define BYTECODE_NAME(name, a, b, c, event) {" " #name " ", BCM##c == BCMnum && BCM##b != BCM___},
#define IR_NAME(name, kind, a, b) {" " #name " ", IRMODE(name, kind, a, b)},

static void print_roles(void)
{
    static const struct {
        const char *name;
        uint8_t mode;
    } bytecodes[] = {BCDEF(BYTECODE_NAME)}, instructions[] = {IRDEF(IR_NAME)};
    REQUIRE(IR__MAX < MAX_ROLES);
    printf("roles bytecode \"");
    for (int opcode = 0; opcode <= BC_JMP; opcode++)
        putchar(role_of(bytecode_roles, bytecodes[opcode].name));
    printf("\"\nroles has_number \"");
    for (int opcode = 0; opcode <= BC_JMP; opcode++)
        putchar(bytecodes[opcode].mode ? 'y' : '.');
    printf("\"\nroles ir \"");
    for (int opcode = 0; opcode < IR__MAX; opcode++)
        putchar(role_of(ir_roles, instructions[opcode].name));
    printf("\"\nroles ir_modes \"");
    for (int opcode = 0; opcode < IR__MAX; opcode++) /* the first are searched for, so they are whole */
        printf("\\x%02x", instructions[opcode].mode & (opcode <= IR_NOP ? 0xff : ~(IRM_W | IRM_C)));
    printf("\"\n");
}
