// Grafana's packages touch these as they load.
import { JSDOM } from 'jsdom';

const { window } = new JSDOM('', { url: 'http://localhost/' });
globalThis.window = window;
globalThis.document = window.document;
globalThis.navigator ??= window.navigator;
