export { fetchBlob, fetchFile, putBlob, readBlob, streamBlob, streamFile } from '../store/blobs';
