-- The nodes' account: it reads the tables and the binlog, and can change nothing.
CREATE USER 'reader'@'%' IDENTIFIED BY 'reader-password';
GRANT SELECT ON hotlist.* TO 'reader'@'%';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'reader'@'%';
