#include "object/elf/object.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

#define MAX_HEADERS 4096
#define MAX_NOTES_SIZE 65536
#define MAX_SPARSE_SIZE (256 << 20)
#define MAX_SPARSENESS 64
#define HASHED_AT_EACH_END 4096
#define SPARE_DESCRIPTORS 128

static uint64_t hash_ends(const struct object *file, uint64_t file_size)
{
    uint8_t page[HASHED_AT_EACH_END];
    uint64_t size = file_size < sizeof page ? file_size : sizeof page, hash = 0;
    for (uint64_t is_last = 0; is_last < 2; is_last++)
        hash = object_read_at(file, page, size, is_last * (file_size - size)) ? hash_bytes(hash, page, size)
                                                                              : hash;
    return hash;
}

static struct file_identity identity_from(const struct stat *status, const struct object *file)
{
    uint64_t modified = (uint64_t)status->st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status->st_mtim.tv_nsec;
    bool is_untouched =
        file->identity.ends && memcmp(&status->st_ctim, &file->status_changed, sizeof status->st_ctim) == 0;
    return (struct file_identity){status->st_dev, status->st_ino, (uint64_t)status->st_size, modified,
                                  is_untouched ? file->identity.ends
                                               : hash_ends(file, (uint64_t)status->st_size)};
}

bool file_identity_of(int fd, struct file_identity *identity)
{
    return object_identity_now(&(struct object){.fd = fd}, identity);
}

static bool read_status(const struct object *object, struct stat *status)
{
    if (!object->mapping)
        return fstat(object->fd, status) == 0;
    bool has_root = object->root >= 0 && object->path[0] == '/';
    return fstatat(has_root ? object->root : AT_FDCWD, object->path + has_root, status, AT_NO_AUTOMOUNT) ==
               0 &&
           status->st_dev == object->identity.device && status->st_ino == object->identity.inode;
}

bool object_identity_now(const struct object *object, struct file_identity *identity)
{
    struct stat status;
    if (!read_status(object, &status))
        return false;
    *identity = identity_from(&status, object);
    return true;
}

void object_own_path(const struct object *object, char path[OWN_PATH_SIZE])
{
    uintptr_t start = (uintptr_t)object->mapping, page = (uintptr_t)sysconf(_SC_PAGESIZE);
    if (object->mapping)
        snprintf(path, OWN_PATH_SIZE, "/proc/self/map_files/%lx-%lx", start,
                 start + (object->identity.size + page - 1) / page * page);
    else
        snprintf(path, OWN_PATH_SIZE, "/proc/thread-self/fd/%d", object->fd);
}

/* The kernel does the copying, so a page that has been cut off the file is an error and not a signal. */
bool object_read_at(const struct object *object, void *buffer, size_t size, uint64_t offset)
{
    if (!object->mapping)
        return file_read_at(object->fd, buffer, size, offset);
    if (offset > object->identity.size || size > object->identity.size - offset)
        return false;
    for (size_t done = 0; done < size;) {
        struct iovec into = {(char *)buffer + done, size - done};
        struct iovec from = {(char *)object->mapping + offset + done, size - done};
        ssize_t got = process_vm_readv(gettid(), &into, 1, &from, 1, 0);
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

/* A mapping keeps a file as well as a descriptor does, but what is read through it counts as our memory. */
static void spare_descriptor(struct object *object)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || (rlim_t)object->fd + SPARE_DESCRIPTORS < limit.rlim_cur / 2)
        return;
    void *mapping = mmap(NULL, object->identity.size, PROT_READ, MAP_SHARED, object->fd, 0);
    if (mapping == MAP_FAILED)
        return;
    object->mapping = mapping;
    char byte;
    if (object_read_at(object, &byte, 1, 0)) {
        file_close(&object->fd);
    } else { /* a sandbox forbids the call */
        munmap(mapping, object->identity.size);
        object->mapping = NULL;
    }
}

static void read_build_id(struct object *object, Elf *elf, uint64_t offset, uint64_t size, uint64_t align)
{
    if (object->build_id[0] || size > MAX_NOTES_SIZE)
        return;
    Elf_Data *notes = elf_getdata_rawchunk(elf, (int64_t)offset, size, align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
        const unsigned char *bytes = notes->d_buf;
        if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != 4 || memcmp(bytes + name, "GNU", 4) != 0 ||
            note.n_descsz > BUILD_ID_TEXT_SIZE / 2)
            continue;
        for (size_t i = 0; i < note.n_descsz; i++)
            snprintf(object->build_id + 2 * i, 3, "%02x", bytes[value + i]);
    }
}

static bool read_segments(struct object *object, Elf *elf)
{
    GElf_Phdr header;
    for (int i = 0; i < MAX_HEADERS && gelf_getphdr(elf, i, &header); i++) {
        struct segment segment = {header.p_vaddr, header.p_offset, header.p_filesz, header.p_flags & PF_X,
                                  header.p_flags & PF_W};
        bool wraps = segment.address + segment.size < segment.address;
        if (header.p_type == PT_LOAD && !wraps && !vector_push(&object->segments, segment))
            return false;
        if (header.p_type == PT_GNU_EH_FRAME)
            object->eh_frame_hdr = (struct section){header.p_vaddr, header.p_offset, header.p_filesz};
        object->is_dynamic |= header.p_type == PT_DYNAMIC;
        if (header.p_type == PT_NOTE)
            read_build_id(object, elf, header.p_offset, header.p_filesz, header.p_align);
    }
    return true;
}

static void read_sections(struct object *object, Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) < 0)
        return;
    GElf_Shdr header;
    for (size_t i = 1; i < MAX_HEADERS && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || header.sh_type == SHT_NOBITS)
            continue;
        struct section section = {header.sh_addr, header.sh_offset, header.sh_size};
        if (header.sh_type == SHT_NOTE)
            read_build_id(object, elf, header.sh_offset, header.sh_size, header.sh_addralign);
        else if (strcmp(name, ".eh_frame") == 0)
            object->eh_frame = section;
        else if (strcmp(name, ".plt") == 0)
            object->plt = section;
        else if (strcmp(name, ".debug_frame") == 0)
            object->has_debug_frame = true;
    }
}

static bool starts_as_elf(int fd)
{
    char magic[SELFMAG];
    return file_read_at(fd, magic, SELFMAG, 0) && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* What is read from a file is bounded by its size, and holes would make any size free to a hostile program.
 */
static bool is_mostly_holes(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size <= MAX_SPARSE_SIZE ||
        status.st_blocks * 512 >= status.st_size / MAX_SPARSENESS)
        return false;
    off_t hole = lseek(fd, 0, SEEK_HOLE); /* a file system may compress, or not count its blocks */
    return hole >= 0 && hole < status.st_size;
}

static int read_headers(struct object *object, struct error *error)
{
    struct stat status;
    if (!read_status(object, &status))
        return error_errno(error, "cannot read %s", object->path);
    object->identity = identity_from(&status, object);
    object->status_changed = status.st_ctim;
    if (is_mostly_holes(object->fd) && starts_as_elf(object->fd))
        return error_set(error, EFBIG, "%s is larger than %d MiB, and nearly all holes", object->path,
                         MAX_SPARSE_SIZE >> 20);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(object->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    int result = 0;
    if (!elf || !gelf_getehdr(elf, &header)) {
        result = error_set(error, ENOEXEC, "%s is not an ELF file", object->path);
    } else {
        object->machine = header.e_machine;
        object->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
        object->entry = header.e_entry;
        result = read_segments(object, elf) ? 0 : error_no_memory(error);
        read_sections(object, elf);
    }
    elf_end(elf);
    return result;
}

struct object *object_from_fd(int fd, int root, const char *path, struct error *error)
{
    struct object *object = calloc(1, sizeof *object);
    if (!object) {
        file_close(&fd);
        file_close(&root);
        error_no_memory(error);
        return NULL;
    }
    object->references = 1;
    object->fd = fd;
    object->root = root;
    object->path = strdup(path);
    if (root >= 0 && (object->root_users = malloc(sizeof *object->root_users)))
        atomic_init(object->root_users, 1);
    bool has_memory = object->path && (root < 0 || object->root_users);
    if ((has_memory ? read_headers(object, error) : error_no_memory(error)) < 0) {
        object_unref(object);
        return NULL;
    }
    object->name = basename(object->path);
    spare_descriptor(object);
    return object;
}

struct object *object_open(const char *path, struct error *error)
{
    int fd = file_open_regular(-1, path);
    if (fd >= 0)
        return object_from_fd(fd, -1, path, error);
    if (errno == EINVAL)
        error_set(error, EINVAL, "%s is not a regular file", path);
    else
        error_errno(error, "cannot open %s", path);
    return NULL;
}

struct object *object_open_vdso(struct error *error)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!image) {
        error_set(error, ENOENT, "this process has no vDSO");
        return NULL;
    }
    /* The section headers come last in the image. */
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);
    if (fd < 0 || write(fd, image, size) != (ssize_t)size) {
        error_errno(error, "cannot copy the vDSO");
        file_close(&fd);
        return NULL;
    }
    struct object *object = object_from_fd(fd, -1, "[vdso]", error);
    if (object)
        object->is_vdso = true;
    return object;
}

void object_share_root(struct object *object, const struct object *other)
{
    object->root = other->root;
    object->root_users = other->root_users;
    atomic_fetch_add(object->root_users, 1);
}

struct object *object_ref(struct object *object)
{
    atomic_fetch_add(&object->references, 1);
    return object;
}

void object_unref(struct object *object)
{
    if (!object || atomic_fetch_sub(&object->references, 1) > 1)
        return;
    if (object->fdes)
        object->free_fdes(object->fdes);
    file_close(&object->fd);
    if (object->mapping)
        munmap(object->mapping, object->identity.size);
    if (!object->root_users || atomic_fetch_sub(object->root_users, 1) == 1) {
        file_close(&object->root);
        free(object->root_users);
    }
    free(object->segments.items);
    free(object->path);
    free(object);
}

const struct segment *object_segment_at(const struct object *object, uint64_t address)
{
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *segment = &object->segments.items[i];
        if (address - segment->address < segment->size)
            return segment;
    }
    return NULL;
}

size_t object_read(const struct object *object, uint64_t address, void *buffer, size_t size)
{
    const struct segment *segment = object_segment_at(object, address);
    if (!segment)
        return 0;
    uint64_t into = address - segment->address;
    if (size > segment->size - into)
        size = segment->size - into;
    return object_read_at(object, buffer, size, segment->offset + into) ? size : 0;
}
