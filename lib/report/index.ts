export { describeChange, sharedChanges, sharersOf, sinceOutline } from './changes';
export { linksInto, type StoreLinks } from './logs';
export { renderMarkdown } from './markdown';
export { type NoticeLinks, renderNotice } from './notice';
export { renderHtml } from './page';
export { jobWarnings, runWarnings, warningsOf } from './warnings';
export { reasonOf, releaseLine, statusOf, testCounts, usageLine } from './words';
