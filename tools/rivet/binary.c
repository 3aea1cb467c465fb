// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* Reads programs and libraries, and asks the dynamic loader about them. */
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "binary.h"
#include "text.h"

/* Linux follows no longer a chain of interpreters. */
#define MAX_INTERPRETERS 4

/* Returns the first of the file's C strings that contains @part. */
char *string_with(const char *path, const char *part)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);
	char *bytes = MAP_FAILED, *found = NULL;
	struct stat about;

	if (file < 0 || fstat(file, &about))
		fail("cannot read %s: %m", path);
	if (about.st_size)
		bytes = mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, file, 0);
	close(file);
	if (bytes == MAP_FAILED)
		return NULL;

	found = memmem(bytes, about.st_size, part, strlen(part));
	if (found) {
		while (found > bytes && found[-1])
			found--;
		found = allocated(strndup(found, bytes + about.st_size - found));
	}
	munmap(bytes, about.st_size);
	return found;
}

bool has_string(const char *path, const char *part)
{
	char *string = string_with(path, part);
	bool found = string;

	free(string);
	return found;
}

static bool is_file(const char *path)
{
	struct stat about;

	return !stat(path, &about) && S_ISREG(about.st_mode);
}

/* Finds @name as a shell does, and returns its path without any symbolic links. */
char *find_program(const char *name)
{
	const char *folders = getenv("PATH") ?: "";
	char *found = NULL;

	if (strchr(name, '/'))
		return is_file(name) ? realpath(name, NULL) : NULL;
	while (!found && *folders) {
		int length = strcspn(folders, ":");
		char *path = length ? textf("%.*s/%s", length, folders, name) : textf("./%s", name);

		if (is_file(path) && !access(path, X_OK))
			found = realpath(path, NULL);
		free(path);
		folders += length + !!folders[length];
	}
	return found;
}

/* Returns the program that a script's first line names, also by way of env(1). */
static char *interpreter_of(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[256], *rest, *word = NULL, *program;

	if (!file)
		fail("cannot read %s: %m", path);
	if (fgets(line, sizeof(line), file) && !strncmp(line, "#!", 2))
		word = strtok_r(line + 2, " \t\r\n", &rest);
	fclose(file);
	if (word && !strcmp(basename(word), "env")) {
		do
			word = strtok_r(NULL, " \t\r\n", &rest);
		while (word && (*word == '-' || strchr(word, '=')));
	}
	program = word ? find_program(word) : NULL;
	if (word && !program)
		fail("%s is a script for %s, which is not here.", path, word);
	return program;
}

/* Returns the file that runs when @path is started, which for a script is its interpreter. */
char *executable_of(const char *path)
{
	char *program = textf("%s", path), *next;

	for (int i = 0; i < MAX_INTERPRETERS && (next = interpreter_of(program)); i++) {
		free(program);
		program = next;
	}
	return program;
}

/* Returns the dynamic loader that @program names, or NULL if it is linked statically. */
static char *loader_of(const char *program)
{
	int file = open(program, O_RDONLY | O_CLOEXEC);
	char loader[PATH_MAX] = "";
	size_t count;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(file, ELF_C_READ, NULL);
	if (elf_kind(elf) != ELF_K_ELF || elf_getphdrnum(elf, &count))
		fail("%s is neither a program nor a script that starts with '#!'.", program);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (gelf_getphdr(elf, i, &segment) && segment.p_type == PT_INTERP &&
		    pread(file, loader, sizeof(loader) - 1, segment.p_offset) < 0)
			fail("cannot read %s: %m", program);
	}
	elf_end(elf);
	close(file);
	return *loader ? textf("%s", loader) : NULL;
}

static __noreturn void list_libraries(const char *loader, const char *program, const char *extra,
				      int output)
{
	dup2(output, STDOUT_FILENO);
	dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
	/* With --list instead, glibc's loader would stop at any library that is missing. */
	setenv("LD_TRACE_LOADED_OBJECTS", "1", true);
	if (extra)
		setenv("LD_PRELOAD", textf("%s %s", getenv("LD_PRELOAD") ?: "", extra), true);
	if (strstr(loader, "musl"))
		execl(loader, loader, "--list", program, NULL);
	else
		execl(loader, loader, program, NULL);
	_exit(EXIT_CANNOT_RUN);
}

/* A line is "\tNAME => PATH (0xADDRESS)", or "\tPATH (0xADDRESS)" for what was preloaded. */
static char *path_in_line(char *line, const char *name)
{
	char *arrow = strstr(line, " => "), *end = strrchr(line, '(');
	char *path = arrow ? arrow + strlen(" => ") : line + strspn(line, "\t");

	if (!end || end <= path)
		return NULL;
	end[-1] = '\0';
	return strncmp(basename(path), name, strlen(name)) ? NULL : realpath(path, NULL);
}

/*
 * Returns the file that @program's loader picks for the library @name. With @on_request, that
 * is also the one which the program would get if it asked for @name while it runs.
 */
char *library_of(const char *program, const char *name, bool on_request)
{
	char *loader = loader_of(program), *line = NULL, *path = NULL;
	size_t size;
	int ends[2];
	pid_t child;
	FILE *list;

	if (!loader)
		return NULL;
	if (access(loader, X_OK))
		fail("%s needs the loader %s: %m", program, loader);
	child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (child < 0)
		fail("cannot run %s: %m", loader);
	if (!child)
		list_libraries(loader, program, on_request ? name : NULL, ends[1]);

	close(ends[1]);
	list = allocated(fdopen(ends[0], "r"));
	while (getline(&line, &size, list) > 0)
		path = path ?: path_in_line(line, name);
	fclose(list);
	waitpid(child, NULL, 0);
	free(line);
	free(loader);
	return path;
}
