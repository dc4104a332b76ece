export * from './records/release';
