// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* --like and --limit: choosing a model, and giving it to a device. */
#include <errno.h>
#include <inttypes.h>
#include <rdma/rivet-netlink.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "text.h"

/* A built-in model takes precedence over a file of the same name; "./NAME" selects the file. */
static void find_model(const char *word, struct model *model)
{
	for (size_t i = 0; builtin_model(i, model); i++)
		if (!strcmp(model->name, word))
			return;
	read_devinfo(word, model);
}

bool wants_model(const struct args *args)
{
	return setting_of(args, "like") || setting_of(args, "limit");
}

static void apply_limits(const struct args *args, struct model *model)
{
	for (const struct setting *option = args->settings; option->name; option++) {
		size_t length = strcspn(option->value, "=");
		enum limit limit = find_limit(option->value, length);

		if (strcmp(option->name, "limit"))
			continue;
		if (!option->value[length])
			fail_usage("--limit takes NAME=VALUE, not '%s'", option->value);
		if (limit == LIMITS)
			fail_usage("there is no limit '%.*s'. 'rivet models' lists them",
				   (int)length, option->value);
		model->facts[limit] = (struct fact){
			parse_limit(limit, option->value + length + 1), "--limit", true
		};
		model->changed = true;
	}
}

/*
 * Warns of the values from a file or from --limit that exceed what rivet supports.
 * Built-in models are capped silently, since `rivet models` already lists their capped
 * values.
 */
static void note_capped(const struct model *model)
{
	char *names = NULL;

	for (enum limit limit = 0; limit < LIMITS; limit++)
		if (is_capped(model, limit) && model->facts[limit].is_users)
			list_add(&names, "%s=%" PRIu64 " (not %" PRIu64 ")",
				 limit_ranges[limit].name, model_value(model, limit),
				 model->facts[limit].value);
	if (names)
		remark("capped at rivet's own limits: %s.", names);
	free(names);
}

/* Fills @model from the model or file @word (rivet's own if NULL), then applies each --limit. */
void choose_model(const struct args *args, const char *word, struct model *model)
{
	find_model(word ?: RIVET_OWN_MODEL, model);
	apply_limits(args, model);
	note_capped(model);
}

void put_model(struct nlmsghdr *request, uint16_t type, const struct model *model)
{
	struct nlattr *nest = mnl_attr_nest_start(request, type), *list, *entry;
	char *name = textf("%.*s", RIVET_MAX_MODEL_NAME, model->name);

	mnl_attr_put_strz(request, RIVET_MODEL_A_NAME, name);
	free(name);
	if (model->changed)
		mnl_attr_put(request, RIVET_MODEL_A_CHANGED, 0, "");

	list = mnl_attr_nest_start(request, RIVET_MODEL_A_LIMITS);
	for (enum limit limit = 0; limit < LIMITS; limit++) {
		if (!model->facts[limit].source)
			continue;
		entry = mnl_attr_nest_start(request, RIVET_LIST_A_ENTRY);
		mnl_attr_put_strz(request, RIVET_ENTRY_A_NAME, limit_ranges[limit].name);
		mnl_attr_put_u64(request, RIVET_ENTRY_A_VALUE, model_value(model, limit));
		mnl_attr_nest_end(request, entry);
	}
	mnl_attr_nest_end(request, list);
	mnl_attr_nest_end(request, nest);
}

void set_model(const char *device, const struct model *model)
{
	struct nlmsghdr *request = family_request(RIVET_NL_CMD_CHANGE, RIVET_NL_DEVICES,
						  RIVET_DEVICE_OP_SET, device);
	struct nlattr *data = mnl_attr_nest_start(request, RIVET_NL_A_DATA);
	struct refusal refusal;

	put_model(request, RIVET_DEVICE_A_MODEL, model);
	mnl_attr_nest_end(request, data);
	if (netlink_exchange(NETLINK_GENERIC, request, NULL, NULL, &refusal))
		return;
	if (refusal.error == EBUSY)
		fail("%s is in use by %s. Its model can change only while nothing uses it.", device,
		     describe_users(device));
	family_fail(&refusal, device, NULL);
}

/* Applies each --limit to the model that the device has. */
void change_limits(const struct args *args, const char *device)
{
	struct json_object *devices = dump_devices(device);
	struct json_object *row = json_object_array_get_idx(devices, 0);
	struct model model = { .name = text_at(row, "model") ?: RIVET_OWN_MODEL };

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const char *text = text_at(value_at(row, "limits"), limit_ranges[limit].name);

		if (text)
			model.facts[limit] = (struct fact){ parse_limit(limit, text), device };
	}
	apply_limits(args, &model);
	note_capped(&model);
	set_model(device, &model);
	json_object_put(devices);
}
