/* A walker takes longer to load than a short script to run, so those of a command are loaded before it
 * starts. */
#pragma once

#include "runtime/vms.h"

/* `words` are its arguments, with spaces between them: its program may only be the one that runs another. */
void expect_command(struct vms *vms, struct images *images, const char *program, const char *words);
