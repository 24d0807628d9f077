import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { keepAsking } from '../support/asking.ts';
import { startBackend, startScriptedBackend } from '../support/backends.ts';
import { startInstance } from '../support/instance.ts';
import { send } from '../support/raw.ts';
import { findTool, hasTool } from '../support/tools.ts';
import { until } from '../support/wait.ts';

const TOKEN = 'a-token-for-the-dashboard-test';
const MARKUP = `/<img/src=x/onerror=document.title='owned'>"'</td>\x9b2J`;

describe.runIf(hasTool('chromium'))('the dashboard', () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: findTool('chromium') });
  });
  afterAll(() => browser.close());

  async function open(options = {}) {
    const faults = { a: 200, b: 200 };
    // Scripted, since node:http refuses a path with a control byte.
    const start = (name) =>
      startScriptedBackend((socket, head) => {
        socket.write(`HTTP/1.1 ${head.startsWith('GET /<') ? 500 : faults[name]} \r\nContent-Length: 0\r\n\r\n`);
      });
    const backends = { a: await start('a'), b: await start('b') };
    const servers = Object.entries(backends).map(([name, { address }]) => ({ name, address }));
    const instance = await startInstance({ pools: { app: { servers } }, admin: { bind: '127.0.0.1:0', token: TOKEN } });
    const page = await browser.newPage(options);
    onTestFinished(() => page.close());
    const seen = { errors: [], urls: [] };
    page.on('pageerror', (error) => seen.errors.push(error.message));
    page.on('console', (message) => message.type() === 'error' && seen.errors.push(message.text()));
    page.on('request', (request) => seen.urls.push(request.url()));
    const stateOfB = async () => (await instance.status()).pools[0].servers[1].state;
    return { instance, page, seen, faults, stateOfB, origin: `http://${instance.ready.admin.bind}` };
  }

  it('shows a fault as it happens, keeps markup as text, and drains and enables by keyboard', async () => {
    const { instance, page, seen, faults, stateOfB, origin } = await open();
    keepAsking(instance.port, { clients: 1 });
    await page.goto(`${origin}/#token=${TOKEN}`);
    await page.getByText('Nothing wrong').waitFor();
    expect(page.url()).toBe(`${origin}/`);

    await send(instance.port, { path: MARKUP });
    await page.getByText(`GET ${MARKUP.replace('\x9b', '\\u009b')}`).waitFor();
    expect(await page.locator('main img').count()).toBe(0);

    await page.getByRole('button', { name: 'Drain app/b' }).focus();
    faults.b = 500;
    await page.getByRole('region', { name: 'Findings' }).getByText('requests to app/b').waitFor();
    await page
      .getByRole('img', { name: /first byte/ })
      .first()
      .waitFor();
    await page.getByRole('img', { name: /^Requests over/ }).waitFor();
    await page.keyboard.press('Enter');
    await page.getByRole('button', { name: 'Enable app/b' }).waitFor();
    expect(await stateOfB()).toMatch(/^drain/);
    faults.b = 200;
    await page.keyboard.press('Enter');
    await until(async () => (await stateOfB()) === 'up');

    expect(seen.errors).toEqual([]);
    expect(seen.urls.filter((url) => !url.startsWith(origin))).toEqual([]);
    await instance.stop();
    await page.getByText('No answer from Ballast').waitFor();
  });

  it('asks for the token, fits a phone, and follows the colour scheme', async () => {
    const { instance, page, origin } = await open({ viewport: { width: 360, height: 740 } });
    await send(instance.port, { path: MARKUP + 'x'.repeat(500) });
    await page.goto(origin);
    await page.getByLabel('Admin token').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByText('not the right one').waitFor();
    expect(await page.locator('main').isVisible()).toBe(false);
    await page.keyboard.type(`${TOKEN}\n`);
    await page.getByText('server_error').waitFor();

    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    for (const cell of ['td.what', 'td.change'])
      expect((await page.locator(cell).first().boundingBox()).width).toBeGreaterThan(280);
    const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]));
    expect(await red()).toBeGreaterThan(200);
    await page.emulateMedia({ colorScheme: 'dark' });
    expect(await red()).toBeLessThan(50);
  });

  it('cannot be framed, read or driven by another site', async () => {
    const { page, stateOfB, origin } = await open();
    const other = await startBackend((_, response) => {
      response.setHeader('content-type', 'text/html').end(`<iframe src="${origin}/"></iframe>`);
    });
    await page.goto(`${origin}/#token=${TOKEN}`);
    await page.getByText('Nothing wrong').waitFor();
    await page.goto(`http://${other.address}/`);
    const outcomes = await page.evaluate(async (origin) => {
      await fetch(`${origin}/v1/pools/app/servers/b/drain`, {
        method: 'POST',
        mode: 'no-cors',
        credentials: 'include',
      });
      return Promise.allSettled([fetch(`${origin}/v1/overview`, { credentials: 'include' })]);
    }, origin);

    expect(outcomes[0].status).toBe('rejected');
    expect(await stateOfB()).toBe('up');
    expect(await page.frameLocator('iframe').locator('#login').count()).toBe(0);
    for (const path of ['/v1/overview', '/v1/diagnose', '/v1/tail'])
      expect((await fetch(origin + path)).status).toBe(401);
    expect((await fetch(`${origin}/dashboard/..%2Ffiles.js`)).status).toBe(404);
  });
});
