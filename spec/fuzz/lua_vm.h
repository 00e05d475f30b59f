/* The input of the lua_vm target lies at BASE. It starts with a copy of the C stack, which lies at STACK. */
#pragma once

#define BASE 0x10000000ULL
#define STACK 0x70000000ULL
#define STACK_SIZE 2048
