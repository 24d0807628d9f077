/** report.html: one file, with no script and nothing to fetch. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FIGURES, type Figure } from '../harness/figures.ts';
import { ROOT } from '../harness/programs.ts';
import type { Results, RowResult } from '../harness/results.ts';
import { barChart, colourOf, escapeMarkup as text, timeChart } from './charts.ts';
import { summarise, verdictsOf, verdictWord } from './judge.ts';
import { cpuChart, measuredOf, STANDING_HEADER, standingOf } from './standing.ts';
import { commandOf, formOf, heading, machineOf, SHORT_FORM, SPREAD, tableOf, versionsOf } from './table.ts';

const tags = (name: string, values: string[]) => values.map((value) => `<${name}>${text(value)}</${name}>`).join('');
const keyed = (name: string) => `<span class="key" style="background:${colourOf(name)}"></span>${text(name)}`;

function table(header: string[], lines: string[]): string {
  return `<div class="scroll"><table><thead><tr>${tags('th', header)}</tr></thead><tbody>${lines.join('\n')}</tbody></table></div>`;
}

function bars(row: RowResult): string[] {
  const cells = Object.entries(row.cells).filter(([, cell]) => cell.samples.length + cell.failures.length > 0);
  const isMeasured = (figure: Figure) => cells.some(([, cell]) => summarise(cell, figure));
  const second = (['bandwidth', 'max', 'rate', 'wgetSpeed', 'cpu'] as const).find(
    (figure) => figure !== row.headline && isMeasured(figure),
  );
  return [row.headline, ...(second ? [second] : [])].filter(isMeasured).map((figure) =>
    barChart(
      `${heading(figure)}, ${FIGURES[figure].better} is better`,
      cells.map(([contender, cell]) => ({ contender, summary: summarise(cell, figure) })),
    ),
  );
}

function timelines(row: RowResult): string {
  const firsts = Object.entries(row.cells).flatMap(([contender, { samples, failures }]) =>
    failures.length === 0 && samples[0]?.series ? [{ contender, ...samples[0] }] : [],
  );
  const figures = new Set([row.headline, ...(Object.keys(FIGURES) as Figure[])]);
  const charts = [...figures].flatMap((figure) => {
    const curves = firsts.map(({ contender, series }) => ({ contender, points: series?.[figure] ?? [] }));
    const isEmpty = curves.every(({ points }) => points.every(([, value]) => value === 0));
    return isEmpty ? [] : timeChart(`${heading(figure)} over the run`, curves, firsts[0].event);
  });
  if (charts.length === 0) return '';
  const legend = firsts.map(({ contender }) => keyed(contender)).join(' &emsp;');
  return `<p class="quiet">${row.rounds > 1 ? 'The first round: ' : ''}${legend}</p><div class="charts">${charts.join('')}</div>`;
}

function configs(row: RowResult): string {
  const files = Object.entries(row.cells).flatMap(([contender, cell]) =>
    Object.entries(cell.configs ?? {}).map(
      ([file, body]) => tags('h4', [`${contender}: ${file}`]) + tags('pre', [body]),
    ),
  );
  if (files.length === 0) return '';
  return `<details><summary class="quiet">The configs as they ran</summary>${files.join('')}</details>`;
}

function section(results: Results, row: RowResult): string {
  const { header, lines, notes } = tableOf(results, row);
  const body = lines.map(({ contender, values, reason }) => {
    const kind = row.cells[contender].failures.length > 0 ? 'bad' : 'quiet';
    const cells = reason ? `<td class="${kind}" colspan="${header.length}">${text(reason)}</td>` : tags('td', values);
    return `<tr><th>${keyed(contender)}</th>${cells}</tr>`;
  });
  const verdicts = verdictsOf(results, row).map((one) => `Target ${verdictWord(one)}, ${one.contender}: ${one.text}.`);
  return [
    `<h3 id="row-${text(row.name)}">${text(row.title)}</h3>`,
    `<p class="quiet"><code>${text(row.name)}</code> · ${text(formOf(results, row))}</p>`,
    `<div class="charts">${bars(row).join('')}</div>`,
    timelines(row),
    table(['Contender', ...header], body),
    `<ul class="quiet">${tags('li', [...verdicts, ...notes])}</ul>`,
    row.published ? `<p class="published"><b>Published, on other hardware:</b> ${text(row.published)}</p>` : '',
    configs(row),
  ].join('\n');
}

function overview(results: Results): string {
  const rows = measuredOf(results);
  const lines = rows
    .flatMap((row) => standingOf(row) ?? [])
    .map(({ row, isBehind, values }) => {
      const link = `<th><a href="#row-${text(row)}">${text(row)}</a></th>`;
      return `<tr${isBehind ? ' class="bad"' : ''}>${link}${tags('td', values)}</tr>`;
    });
  if (lines.length === 0) return '';
  return `<h2>Against the best peer</h2>${cpuChart(rows) ?? ''}${table(['Row', ...STANDING_HEADER], lines)}`;
}

function failures(results: Results): string {
  const links = results.rows.flatMap(({ name, cells }) =>
    Object.keys(cells)
      .filter((contender) => cells[contender].failures.length > 0)
      .map((contender) => `<a href="#row-${text(name)}">${text(`${name} (${contender})`)}</a>`),
  );
  return links.length > 0 ? `<p class="warning"><b class="bad">Failed:</b> ${links.join(', ')}</p>` : '';
}

export function pageOf(results: Results): string {
  const scenarios = [...new Set(results.rows.map(({ scenario }) => scenario))];
  const sections = scenarios.flatMap((name) => [
    `<h2 id="${text(name)}">${text(name)}</h2>`,
    ...results.rows.filter(({ scenario }) => scenario === name).map((row) => section(results, row)),
  ]);
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Ballast benchmarks</title>
<style>${readFileSync(join(ROOT, 'bench/report/page.css'), 'utf8')}</style>
<h1>Ballast benchmarks</h1>
<p><code>${text(commandOf(results))}</code><br>${text(`${results.startedAt.slice(0, 10)}, on ${machineOf(results)}`)}</p>
<ul class="quiet">${tags(
    'li',
    versionsOf(results).map((pair) => pair.join(': ')),
  )}</ul>
${results.form === 'short' ? `<p class="warning">${text(SHORT_FORM)}</p>` : ''}
${failures(results)}
<p class="quiet">${text(SPREAD)} The line on a bar is that range. The peers are HAProxy, nginx and Traefik.</p>
<nav>${scenarios.map((name) => `<a href="#${text(name)}">${text(name)}</a>`).join('')}</nav>
${overview(results)}
${sections.join('\n')}
</html>
`;
}

export function writeReport(folder: string, results: Results): void {
  writeFileSync(join(folder, 'report.html'), pageOf(results));
}
