// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Turns a call stack's files and offsets into functions, source files and lines, with libdw. */
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/report.h"
#include "text.h"

#define MAX_FRAMES	16

/* So many files stay open. Others are opened for each frame. */
#define OPEN_FILES	32

struct place {
	const char *module;
	uint64_t offset;
	const char *function;
	const char *file;
	int line;
};

/* A watched process names the file, so it may be anything, and in another mount namespace. */
static int open_module(const char *path, pid_t pid)
{
	char *inside = textf("/proc/%d/root%s", pid, path);
	const char *const paths[] = { inside, path };
	struct stat file;
	int fd = -1;

	for (size_t i = 0; i < ARRAY_SIZE(paths) && fd < 0; i++)
		if (!stat(paths[i], &file) && S_ISREG(file.st_mode))
			fd = open(paths[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	free(inside);
	return fd;
}

/* The module is at the address 0, so that offsets are its addresses. */
static Dwfl *load(const char *path, pid_t pid)
{
	static const Dwfl_Callbacks callbacks = {
		.find_debuginfo = dwfl_standard_find_debuginfo,
		.section_address = dwfl_offline_section_address,
	};
	int fd = open_module(path, pid);
	Dwfl *dwfl = fd < 0 ? NULL : dwfl_begin(&callbacks);

	/* libdw would otherwise stall the report to download debug information. */
	unsetenv("DEBUGINFOD_URLS");
	if (dwfl && dwfl_report_elf(dwfl, path, path, fd, 0, true) &&
	    !dwfl_report_end(dwfl, NULL, NULL))
		return dwfl;

	if (fd >= 0)
		close(fd);
	dwfl_end(dwfl);
	return NULL;
}

static Dwfl *session_of(const char *path, pid_t pid)
{
	static struct {
		char *path;
		Dwfl *dwfl;
	} files[OPEN_FILES];
	size_t i = 0;

	while (i < OPEN_FILES - 1 && files[i].path && strcmp(files[i].path, path))
		i++;
	if (!files[i].path || strcmp(files[i].path, path)) {
		free(files[i].path);
		dwfl_end(files[i].dwfl);
		files[i].path = textf("%s", path);
		files[i].dwfl = load(path, pid);
	}
	return files[i].dwfl;
}

/* The report names the verb, so its own frames in libibverbs and its header say nothing more. */
static bool is_verb(const struct place *place)
{
	return !strncmp(basename(place->module), "libibverbs.", strlen("libibverbs.")) ||
	       (place->file && strstr(place->file, "infiniband/verbs.h"));
}

/* Returns false after the frame of main(), below which only the C library remains. */
static bool add_frame(struct json_object *frames, const struct place *place)
{
	struct json_object *frame;

	if (!json_object_array_length(frames) && is_verb(place))
		return true;

	frame = new_row(frames);
	set_text(frame, "function", place->function);
	set_text(frame, "file", place->file);
	json_object_object_add(frame, "line",
			       place->line ? json_object_new_int(place->line) : NULL);
	set_text(frame, "module", *place->module ? place->module : NULL);
	set_textf(frame, "offset", "0x%" PRIx64, place->offset);
	return strcmp(place->function ?: "", "main");
}

/* Moves @place to where the function @inlined was called from. */
static void move_to_caller(struct place *place, Dwarf_Die *unit, Dwarf_Die *inlined)
{
	Dwarf_Word index = 0, line = 0;
	Dwarf_Attribute attr;
	Dwarf_Files *files;

	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attr), &index);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attr), &line);
	place->file = dwarf_getsrcfiles(unit, &files, NULL) ? NULL :
		      dwarf_filesrc(files, index, NULL, NULL);
	place->line = line;
}

/* Adds the functions that are inlined at @pc, innermost first, and moves @place out of them. */
static void add_inlined(struct json_object *frames, struct place *place, Dwfl_Module *module,
			Dwarf_Addr pc)
{
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Addr bias;
	Dwarf_Die *unit = dwfl_module_addrdie(module, pc, &bias);
	int count = 0;

	if (unit && dwarf_getscopes(unit, pc - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);

	for (int i = 0; i < count; i++) {
		int tag = dwarf_tag(&scopes[i]);

		if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_subprogram)
			continue;
		place->function = dwarf_diename(&scopes[i]) ?: place->function;
		if (tag == DW_TAG_subprogram)
			break;
		add_frame(frames, place);
		move_to_caller(place, unit, &scopes[i]);
	}
	free(scopes);
	free(innermost);
}

static bool add_call(struct json_object *frames, const char *path, uint64_t offset, pid_t pid)
{
	/* A return address is that of the instruction after the call. */
	Dwarf_Addr pc = offset - 1;
	Dwfl *dwfl = *path ? session_of(path, pid) : NULL;
	Dwfl_Module *module = dwfl ? dwfl_addrmodule(dwfl, pc) : NULL;
	struct place place = { .module = path, .offset = offset };
	Dwfl_Line *line;

	if (module) {
		place.function = dwfl_module_addrname(module, pc);
		line = dwfl_module_getsrc(module, pc);
		if (line)
			place.file = dwfl_lineinfo(line, NULL, &place.line, NULL, NULL, NULL);
		add_inlined(frames, &place, module, pc);
	}
	return add_frame(frames, &place);
}

/* Returns an array with a row for each frame of @stack, the text of a RIVET_NOTE_STACK or NULL. */
struct json_object *frames_of(const char *stack, pid_t pid)
{
	struct json_object *frames = allocated(json_object_new_array());
	char *text = textf("%s", stack ?: ""), *rest = text, *line, *path;

	for (int i = 0; i < MAX_FRAMES && (line = strtok_r(rest, "\n", &rest)); i++) {
		uint64_t offset = strtoull(line, &path, 16);

		if (*path != ' ' || !add_call(frames, path + 1, offset, pid))
			break;
	}
	free(text);
	return frames;
}
