/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* The release of rivet, as `rivet --version` prints it. */
#ifndef RIVET_VERSION_H
#define RIVET_VERSION_H

#define RIVET_VERSION "0.2"

#endif
