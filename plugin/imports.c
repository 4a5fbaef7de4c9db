/* SPDX-License-Identifier: BSD-3-Clause */
#include "imports.h"

#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_OF ELF64_R_SYM
#else
#define SYMBOL_OF ELF32_R_SYM
#endif

struct program {
    uintptr_t base;
    uintptr_t dynamic;
    uintptr_t sealed_start, sealed_end; /* the pages that the loader made read-only */
};

static void *at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF gives numbers */
}

static uintptr_t page_of(uintptr_t address)
{
    return address - address % (uintptr_t)sysconf(_SC_PAGESIZE);
}

/* The main program comes first. */
static int note_program(struct dl_phdr_info *info, size_t size, void *result)
{
    (void)size;
    struct program *program = result;
    program->base = info->dlpi_addr;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            program->dynamic = start;
        if (info->dlpi_phdr[i].p_type == PT_GNU_RELRO) {
            program->sealed_start = page_of(start);
            program->sealed_end = page_of(start + info->dlpi_phdr[i].p_memsz);
        }
    }
    return 1;
}

static uintptr_t dynamic_value(const struct program *program, int tag)
{
    for (const ElfW(Dyn) *entry = at(program->dynamic); entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader has added the base on some processors, and not on others. */
static const void *dynamic_table(const struct program *program, int tag)
{
    const uintptr_t value = dynamic_value(program, tag);
    return at(value < program->base ? value + program->base : value);
}

/* The address of the pointer that calls to `name` go through, or 0. */
static uintptr_t find_slot(const struct program *program, const char *name)
{
    const char *relocations = dynamic_table(program, DT_JMPREL);
    const char *names = dynamic_table(program, DT_STRTAB);
    const ElfW(Sym) *symbols = dynamic_table(program, DT_SYMTAB);
    const size_t bytes = dynamic_value(program, DT_PLTRELSZ);
    const size_t step =
        dynamic_value(program, DT_PLTREL) == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    for (size_t offset = 0; offset < bytes; offset += step) {
        ElfW(Rel) relocation;
        memcpy(&relocation, relocations + offset, sizeof relocation);
        if (strcmp(names + symbols[SYMBOL_OF(relocation.r_info)].st_name, name) == 0)
            return program->base + relocation.r_offset;
    }
    return 0;
}

bool imports_redirect(const char *name, any_function *replacement)
{
    struct program program = {0};
    dl_iterate_phdr(note_program, &program);
    const uintptr_t slot = find_slot(&program, name);
    const bool sealed = slot >= program.sealed_start && slot < program.sealed_end;
    if (!slot || (sealed && mprotect(at(page_of(slot)), 1, PROT_READ | PROT_WRITE) != 0))
        return false;
    memcpy(at(slot), &replacement, sizeof replacement);
    return !sealed || mprotect(at(page_of(slot)), 1, PROT_READ) == 0;
}
