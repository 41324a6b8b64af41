// Grafana's own code as a service: one JSON request a line on stdin, and one answer a line on stdout.
import './browser.mjs';

import { createInterface } from 'node:readline';
import * as grafana from '@grafana/data';
import { lastValueFrom } from 'rxjs';

// By path, since the package's entry point brings in the whole query editor.
import { addLabelToQuery } from './node_modules/@grafana/prometheus/dist/esm/add_label_to_query.mjs';
import { interpolateQueryExpr } from './node_modules/@grafana/prometheus/dist/esm/escaping.mjs';
import { transformV2 } from './node_modules/@grafana/prometheus/dist/esm/result_transformer.mjs';

const transformers = new Map(Object.values(grafana.standardTransformers).map((each) => [each.id, each]));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers].map(([id, each]) => ({ id, name: id, transformation: async () => each }))
);

// What the data source's back end makes of one series of an instant query.
function frame(refId, { metric, value: [seconds, text] }) {
  return grafana.createDataFrame({
    refId,
    meta: { custom: { resultType: 'vector' } },
    fields: [
      { name: 'Time', type: 'time', values: [seconds * 1000] },
      { name: 'Value', type: 'number', labels: metric, values: [Number(text)] },
    ],
  });
}

// The panel's cells, as text and row by row, under their headers.
async function table({ panel, results }) {
  for (const { id } of panel.transformations) {
    if (!transformers.has(id)) throw new Error(`Grafana would skip the unknown transformation ${id}`);
  }
  const data = panel.targets.flatMap(({ refId }) => results[refId].map((series) => frame(refId, series)));
  const shaped = transformV2({ data }, { targets: panel.targets }, {}).data;
  const frames = await lastValueFrom(grafana.transformDataFrame(panel.transformations, shaped));
  if (frames.length === 0) return [];
  if (frames.length > 1) throw new Error(`${frames.length} tables instead of one`);

  const [whole] = frames;
  const theme = grafana.createTheme();
  const columns = whole.fields.map((field) => {
    const config = { ...panel.fieldConfig.defaults };
    for (const { matcher, properties } of panel.fieldConfig.overrides ?? []) {
      if (grafana.getFieldMatcher(matcher)(field, whole, frames)) {
        for (const { id, value } of properties) config[id] = value;
      }
    }
    const display = grafana.getDisplayProcessor({ field: { ...field, config }, theme });
    const cells = field.values.map((value) => grafana.formattedValueToString(display(value)));
    return [grafana.getFieldDisplayName(field, whole, frames), ...cells];
  });
  return columns[0].map((_, row) => columns.map((column) => column[row]));
}

const calls = {
  table,
  escape: ({ value, variable }) => interpolateQueryExpr(value, variable),
  addLabel: ({ query, name, value }) => addLabelToQuery(query, name, value),
};

async function serve() {
  for await (const line of createInterface({ input: process.stdin })) {
    const [call, argument] = JSON.parse(line);
    console.log(JSON.stringify(await calls[call](argument)));
  }
}

serve();
