export { renderMarkdown } from './markdown';
export { type NoticeLinks, renderNotice } from './notice';
export { renderHtml } from './page';
