export { describeChange, sinceOutline } from './changes';
export { renderMarkdown } from './markdown';
export { type NoticeLinks, renderNotice } from './notice';
export { renderHtml } from './page';
export { jobWarnings, runWarnings, warningsOf } from './warnings';
export { reasonOf, releaseLine, statusOf, testCounts, usageLine } from './words';
