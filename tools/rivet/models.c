// SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
/* rivet models: lists the built-in models, or one model's values with their sources. */
#include <stdlib.h>

#include "model.h"
#include "text.h"

static void add_model(struct json_object *rows, const struct model *model)
{
	struct json_object *row = new_row(rows), *limits = allocated(json_object_new_object());
	struct json_object *capped = allocated(json_object_new_object());
	struct json_object *sources = allocated(json_object_new_object());

	set_text(row, "model", model->name);
	set_text(row, "description", model->description);
	json_object_object_add(row, "limits", limits);
	json_object_object_add(row, "capped", capped);
	json_object_object_add(row, "sources", sources);

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const char *name = limit_ranges[limit].name;

		json_object_object_add(limits, name, limit_value(limit, model_value(model, limit)));
		if (is_capped(model, limit))
			set_number(capped, name, model->facts[limit].value);
		set_text(sources, name, model->facts[limit].source);
	}
}

static void print_one(struct json_object *model)
{
	static const struct column columns[] = {
		{ "LIMIT", "limit" }, { "VALUE", "value", true }, { "CAPPED_FROM", "capped", true },
		{ "SOURCE", "source" }, {}
	};
	struct json_object *rows = allocated(json_object_new_array());

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		const char *name = limit_ranges[limit].name;
		struct json_object *row = new_row(rows);

		set_text(row, "limit", name);
		copy_value(row, "value", value_at(model, "limits"), name);
		copy_value(row, "capped", value_at(model, "capped"), name);
		set_text(row, "source", text_at(value_at(model, "sources"), name) ?: "rivet's own");
	}
	print_table(rows, columns, SIZE_MAX);
	json_object_put(rows);
}

/* There are many more limits than models, so each model is a column. */
static void print_all(struct json_object *models)
{
	size_t count = json_object_array_length(models);
	struct column *columns = allocated(calloc(count + 2, sizeof(*columns)));
	struct json_object *rows = allocated(json_object_new_array()), *model;

	columns[0] = (struct column){ "LIMIT", "limit" };
	for_each_row(model, models) {
		const char *name = text_at(model, "model");

		columns[model_at + 1] = (struct column){ name, name, true };
		printf("%-10s%s\n", name, text_at(model, "description"));
	}
	putchar('\n');

	for (enum limit limit = 0; limit < LIMITS; limit++) {
		struct json_object *row = new_row(rows);

		set_text(row, "limit", limit_ranges[limit].name);
		for_each_row(model, models)
			copy_value(row, text_at(model, "model"), value_at(model, "limits"),
				   limit_ranges[limit].name);
	}
	print_table(rows, columns, SIZE_MAX);
	json_object_put(rows);
	free(columns);
}

static int run_models(const struct args *args)
{
	struct json_object *rows = allocated(json_object_new_array());
	bool one = args->device || wants_model(args);
	struct model model;

	if (one) {
		choose_model(args, args->device, &model);
		add_model(rows, &model);
	}
	for (size_t i = 0; !one && builtin_model(i, &model); i++)
		add_model(rows, &model);

	if (args->json)
		print_json(args, rows);
	else if (one)
		print_one(json_object_array_get_idx(rows, 0));
	else
		print_all(rows);
	json_object_put(rows);
	return 0;
}

const struct command models_command = {
	.name = "models",
	.summary = "the adapters that a device can be like",
	.help = "[MODEL | FILE] [--limit NAME=VALUE]... [--json]\n\n"
		"Lists the built-in models, with the values that a device gets from each. For\n"
		"one model, or a FILE with the output of 'ibv_devinfo -v', it also gives the\n"
		"source of each value. It needs neither root nor the module.\n\n"
		"Examples:\n"
		"  rivet models\n"
		"  rivet models e810\n"
		"  ibv_devinfo -v -d mlx5_0 | rivet models -\n",
	.options = "limit= ",
	.most_words = 1,
	.run = run_models,
};
