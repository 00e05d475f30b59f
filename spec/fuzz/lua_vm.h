/* The input of the lua_vm target lies at BASE. It starts with a copy of the C stack, which lies at STACK. */
#pragma once

#define BASE 0x10000000ULL
#define STACK 0x70000000ULL
#define STACK_SIZE 2048

/* The input's first byte. */
enum { KIND_LUA51, KIND_LUA52, KIND_LUA53, KIND_LUA54, KIND_LUA55, KIND_LUAJIT, KIND_LUAJIT32, KINDS };
