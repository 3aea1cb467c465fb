/* SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause */
/* Loading modules for as long as `rivet bench` runs. */
#ifndef RIVET_BORROW_H
#define RIVET_BORROW_H

void begin_borrowing(void);
char *borrow_module(const char *name, const char *parameter);
void return_modules(void);

#endif
