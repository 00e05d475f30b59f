#include "perf/vendor.h"

#include <dlfcn.h>
#include <errno.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>

/* libpfm's tables belong to the process and must be set up once; these are constant from then on. */
static struct {
    __typeof__(pfm_initialize) *initialize;
    __typeof__(pfm_strerror) *strerror;
    __typeof__(pfm_get_os_event_encoding) *get_os_event_encoding;
    __typeof__(pfm_get_pmu_info) *get_pmu_info;
    __typeof__(pfm_get_event_next) *get_event_next;
    __typeof__(pfm_get_event_info) *get_event_info;
    __typeof__(pfm_get_event_attr_info) *get_event_attr_info;
    bool ready;
} pfm;

#define LOOK_UP(library, name) (pfm.name = (__typeof__(pfm.name))dlsym(library, "pfm_" #name))

static void load_once(void)
{
    void *library = dlopen("libpfm.so.4", RTLD_NOW | RTLD_LOCAL);
    pfm.ready = library && LOOK_UP(library, initialize) && LOOK_UP(library, strerror) &&
                LOOK_UP(library, get_os_event_encoding) && LOOK_UP(library, get_pmu_info) &&
                LOOK_UP(library, get_event_next) && LOOK_UP(library, get_event_info) &&
                LOOK_UP(library, get_event_attr_info) && pfm.initialize() == PFM_SUCCESS;
}

static bool load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return pfm.ready;
}

int vendor_encode(const char *name, struct vendor_event *event, struct error *error)
{
    if (!load())
        return error_set(error, ENOENT, "libpfm4 is not installed");
    struct perf_event_attr attr = {.size = sizeof attr};
    pfm_perf_encode_arg_t argument = {.attr = &attr, .size = sizeof argument};
    int result = pfm.get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
    if (result != PFM_SUCCESS)
        return error_set(error, result == PFM_ERR_NOTFOUND ? ENOENT : EINVAL, "libpfm4: %s",
                         pfm.strerror(result));
    *event = (struct vendor_event){attr.type,    attr.config,       attr.config1,
                                   attr.config2, attr.exclude_user, attr.exclude_kernel};
    return 0;
}

void vendor_list(void (*visit)(void *, const char *, const char *, const char *), void *context)
{
    for (pfm_pmu_t id = PFM_PMU_NONE; load() && id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof pmu};
        if (pfm.get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm.get_event_next(index)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm.get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
                continue;
            bool masked = false;
            for (int i = 0; i < event.nattrs; i++) {
                pfm_event_attr_info_t mask = {.size = sizeof mask};
                if (pfm.get_event_attr_info(index, i, PFM_OS_NONE, &mask) == PFM_SUCCESS &&
                    mask.type == PFM_ATTR_UMASK) {
                    visit(context, pmu.name, event.name, mask.name);
                    masked = true;
                }
            }
            if (!masked)
                visit(context, pmu.name, event.name, NULL);
        }
    }
}
